#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "shim/internals.hpp"

namespace adverb::test::shim {

fake_sysfs::fake_sysfs(std::string_view device, std::string_view pci_address, int numa_node,
                       std::string_view local_cpus)
    : root_(std::filesystem::temp_directory_path() / "adverb-sysfs-XXXXXX") {
  namespace fs = std::filesystem;
  if (::mkdtemp(root_.data()) == nullptr) die("cannot make a folder for a fake sysfs");
  const fs::path card = fs::path{root_} / pci_address;
  fs::create_directory(card);
  std::ofstream{card / "numa_node"} << numa_node << '\n';
  std::ofstream{card / "local_cpulist"} << local_cpus << '\n';

  const fs::path folder = path();
  fs::create_directory(folder);
  fs::create_directory_symlink(fs::path{".."} / pci_address, folder / "device");
  for (const auto& real : fs::directory_iterator{fs::path{"/sys/class/infiniband"} / device}) {
    const fs::path name = real.path().filename();
    if (name != "device") fs::create_symlink(real.path(), folder / name);
  }

  settings changed = *settings_of(device);
  changed.sysfs = folder;
  applied_.emplace(device, changed);
}

fake_sysfs::~fake_sysfs() {
  applied_.reset();
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string fake_sysfs::path() const { return root_ + "/infiniband"; }

}  // namespace adverb::test::shim
