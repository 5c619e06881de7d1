// Where in its host a device sits, as sysfs tells it.

#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <sched.h>

#include <filesystem>
#include <fstream>

namespace adverb {
namespace {

/// The folder of the device's PCI function, or of whatever else it is part of. Empty if none.
std::filesystem::path parent_folder_of(const device& on) {
  const std::shared_ptr<void> open = detail::driver::of(on).keep_open();
  const ibv_context* const context = on.native_handle();
  if (!open || context == nullptr) return {};
  std::error_code absent;
  return std::filesystem::canonical(std::filesystem::path{context->device->ibdev_path} / "device",
                                    absent);
}

/// It has failed if there is no such file.
std::ifstream attribute_of(const device& on, const char* name) {
  const std::filesystem::path folder = parent_folder_of(on);
  return std::ifstream{folder.empty() ? folder : folder / name};
}

}  // namespace

std::string device::pci_address() const {
  std::string name = parent_folder_of(*this).filename();
  // As in 0000:3b:00.0.
  return std::ranges::count(name, ':') == 2 ? name : "";
}

std::optional<unsigned> device::numa_node() const {
  int node = -1;
  if (attribute_of(*this, "numa_node") >> node && node >= 0) return node;
  return std::nullopt;
}

std::vector<std::size_t> device::nearby_cpus() const {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::size_t> cpus;
  // As in "0-15,32-47".
  std::ifstream list = attribute_of(*this, "local_cpulist");
  for (std::size_t first = 0; list >> first; list.ignore()) {
    std::size_t last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (std::size_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
  }
  return cpus;
}

}  // namespace adverb
