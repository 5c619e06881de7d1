#include "shared_file.hpp"

#include <adverb/runtime/internal/shortage.hpp>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

namespace adverb::detail::shm {

result<file_descriptor> create_shared_file(const char* label, std::size_t bytes) {
  // Past the limit, `ftruncate` would raise SIGXFSZ, which ends the process.
  rlimit longest{};
  if (::getrlimit(RLIMIT_FSIZE, &longest) == 0 && longest.rlim_cur < bytes) {
    return error::from_errno(EFBIG, "create shared memory");
  }
  file_descriptor file{::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return error::from_errno(errno, "create shared memory");
  }
  return file;
}

result<void*> map_shared_file(const file_descriptor& file, std::size_t bytes) {
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      std::cmp_not_equal(status.st_size, bytes)) {
    return error{errc::protocol_violation}.with_cause(
        "the peer's shared memory is not sealed at the right size");
  }
  void* const start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return shortage::from_mmap(errno, "map shared memory", bytes);
  return start;
}

// Not a private mapping, which would count against RLIMIT_DATA.
void unshare_pages(void* start, std::size_t bytes) noexcept {
  const void* const replaced =
      ::mmap(start, bytes, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  expects(replaced == start, "a child of fork() needs address space for what it inherits");
}

void free_pages(std::span<std::byte> unused) noexcept {
  const auto page = static_cast<std::size_t>(::getpagesize());
  void* start = unused.data();
  std::size_t size = unused.size();
  if (std::align(page, page, start, size) != nullptr)
    ::madvise(start, size / page * page, MADV_REMOVE);
}

}  // namespace adverb::detail::shm
