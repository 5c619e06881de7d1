#include "rings.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

namespace adverb::detail::shm {

static_assert(sizeof(ring_control) == 384 && sizeof(rings) == 4096 + (2 * ring_bytes));
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

void unmap_rings::operator()(rings* shared) const noexcept { ::munmap(shared, sizeof(rings)); }

result<file_descriptor> create_rings() {
  file_descriptor file{::memfd_create("adverb", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || ::ftruncate(file.get(), sizeof(rings)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return error::from_errno(errno, "create shared memory");
  }
  return file;
}

result<mapped_rings> map_rings(const file_descriptor& file) {
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      std::cmp_not_equal(status.st_size, sizeof(rings))) {
    return error{errc::protocol_violation}.with_cause(
        "the peer's shared memory is not sealed at the right size");
  }
  void* const start =
      ::mmap(nullptr, sizeof(rings), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return error::from_errno(errno, "map shared memory");
  return mapped_rings{static_cast<rings*>(start)};
}

}  // namespace adverb::detail::shm
