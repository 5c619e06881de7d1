#include <adverb/verbs/internal/memory_range.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <limits>

namespace adverb::detail {

result<memory_range> memory_range::of(const memory_source& source) {
  constexpr literal operation = "register memory";
  const error invalid{errc::invalid_argument, operation};
  if (source.size_ == 0) return invalid.with_cause("a region can't be empty");
  if (source.size_ > std::numeric_limits<std::uint64_t>::max() - source.address_) {
    return invalid.with_cause("it ends past the last address");
  }
  const memory_kind kind = source.kind_;
  memory_range range{.address = source.address_,
                     .size = source.size_,
                     .cpu_accessible = kind == memory_kind::host || kind == memory_kind::read_only,
                     .writable = kind != memory_kind::read_only,
                     .dma_buf_offset = source.offset_};
  if (kind != memory_kind::dma_buf) return range;

  if ((source.address_ - source.offset_) % static_cast<std::uint64_t>(::getpagesize()) != 0) {
    return invalid.with_cause("a dma-buf's address and offset must lie equally far into a page");
  }
  file_descriptor own{::fcntl(source.descriptor_, F_DUPFD_CLOEXEC, 0)};
  if (!own && errno == EBADF) return invalid.with_cause("the dma-buf's descriptor is not open");
  if (!own) return error::from_errno(errno, operation);
  range.dma_buf = std::make_shared<file_descriptor>(std::move(own));
  return range;
}

}  // namespace adverb::detail
