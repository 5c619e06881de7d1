#include "segment_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <utility>

namespace adverb::detail::transfers {
namespace {

std::string file_name(std::uint64_t run, std::uint64_t segment) {
  return fmt::format("adverb-segment-{:016x}-{}", run, segment);
}

}  // namespace

void segment_file::unmap::operator()(std::byte* start) const noexcept { ::munmap(start, size); }

result<segment_file> segment_file::map_whole(const file_descriptor& file, std::uint64_t size,
                                             int protection) {
  void* const start = ::mmap(nullptr, size, protection, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return error::from_errno(errno, "");
  ::madvise(start, size, MADV_HUGEPAGE);
  segment_file made;
  made.is_writable_ = (protection & PROT_WRITE) != 0;
  made.mapping_ = {static_cast<std::byte*>(start), {size}};
  return made;
}

result<segment_file> segment_file::create(std::uint64_t run, std::uint64_t segment,
                                          std::uint64_t size) {
  // Past the limit, `ftruncate` would raise SIGXFSZ, which ends the process.
  rlimit longest{};
  if (size > INT64_MAX || (::getrlimit(RLIMIT_FSIZE, &longest) == 0 && longest.rlim_cur < size)) {
    return error::from_errno(EFBIG, "");
  }
  file_descriptor file{
      ::memfd_create(file_name(run, segment).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return error::from_errno(errno, "");
  }
  result<segment_file> made = map_whole(file, size, PROT_READ | PROT_WRITE);
  if (made) made->file_ = std::move(file);
  return made;
}

std::optional<segment_file> segment_file::map(const reply& described) {
  // The peer chooses the path, so the file is opened only once its name is known to be right.
  const std::string theirs =
      fmt::format("/proc/{}/fd/{}", described.file.process, described.file.descriptor);
  const file_descriptor found{::open(theirs.c_str(), O_PATH | O_CLOEXEC)};
  const std::string ours = fmt::format("/proc/self/fd/{}", found.get());
  std::error_code unreadable;
  if (std::filesystem::read_symlink(ours, unreadable).native() !=
      fmt::format("/memfd:{} (deleted)", file_name(described.run, described.segment))) {
    return std::nullopt;
  }

  const bool writes = has(described.allowed, access::remote_write);
  const file_descriptor file{::open(ours.c_str(), (writes ? O_RDWR : O_RDONLY) | O_CLOEXEC)};
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  // A file that could shrink would let the peer raise SIGBUS here.
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      std::cmp_not_equal(status.st_size, described.size)) {
    return std::nullopt;
  }
  result<segment_file> made =
      map_whole(file, described.size, writes ? PROT_READ | PROT_WRITE : PROT_READ);
  if (!made) return std::nullopt;
  return std::move(*made);
}

file_location segment_file::location() const noexcept {
  return {static_cast<std::uint32_t>(::getpid()), static_cast<std::uint32_t>(file_.get())};
}

void segment_file::discard() const noexcept {
  ::madvise(bytes().data(), bytes().size(), MADV_REMOVE);
}

}  // namespace adverb::detail::transfers
