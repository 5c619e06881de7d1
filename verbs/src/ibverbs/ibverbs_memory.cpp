// The calls of the ibverbs driver that concern memory.

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/shortage.hpp>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "ibverbs_driver.hpp"

namespace adverb::detail {
namespace {

constexpr literal registering = "register memory with";

/// Whether the limit on locked memory is known to leave room for a region of this size.
bool has_room_to_pin(std::uint64_t bytes) noexcept {
  constexpr std::string_view field = "VmPin:";
  const file_descriptor file{::open("/proc/self/status", O_RDONLY | O_CLOEXEC)};
  std::array<char, 4096> text{};
  rlimit limit{};
  if (::read(file.get(), text.data(), text.size() - 1) <= 0) return false;
  const std::size_t place = std::string_view{text.data()}.find(field);
  if (place == std::string_view::npos || ::getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return false;
  const std::uint64_t pinned = std::strtoull(&text[place + field.size()], nullptr, 10) * 1024;
  // Whole pages count, and other threads may have let go of some since.
  constexpr std::uint64_t margin = 1U << 20U;
  return pinned + bytes + margin <= limit.rlim_cur;
}

error explain_pinning(int number, std::uint64_t bytes) {
  if (number == EFAULT) {
    return error::from_errno(number, registering)
        .with_cause("the kernel can't pin these {} bytes for that access", bytes)
        .with_remedy(
            "use memory_source::read_only for memory that is not writable, and for GPU memory "
            "load its peer-memory driver or use a dma-buf");
  }
  const error failure = has_room_to_pin(bytes) ? shortage::from_device(number, registering)
                                               : shortage::from_pinning(number, registering);
  return failure.with_cause("{} bytes", bytes);
}

}  // namespace

result<std::shared_ptr<open_device>> ibverbs_driver::usable_for_region(std::uint64_t bytes) const {
  if (attributes_.max_mr_size == 0 || bytes <= attributes_.max_mr_size) return usable();
  return error{errc::too_large, registering}
      .with_peer(name)
      .with_cause("it has {} bytes, and the device's max_mr_size is {}", bytes,
                  attributes_.max_mr_size)
      .with_remedy("register it as several regions");
}

result<driver::owned<ibv_mr>> ibverbs_driver::register_memory(const owned<ibv_pd>& domain,
                                                              std::span<std::byte> memory,
                                                              unsigned native_access) {
  const auto objects = usable_for_region(memory.size());
  if (!objects) return objects.error();
  ibv_mr* const region =
      ibv_reg_mr_iova2(domain.get(), memory.data(), memory.size(),
                       reinterpret_cast<std::uintptr_t>(memory.data()), native_access);
  if (region == nullptr) return explain_pinning(errno, memory.size()).with_peer(name);
  return (*objects)->own(region, ibv_dereg_mr, domain);
}

result<driver::owned<ibv_mr>> ibverbs_driver::register_dma_buf(const owned<ibv_pd>& domain,
                                                               int descriptor, std::uint64_t offset,
                                                               std::span<std::byte> addresses,
                                                               unsigned native_access) {
  const auto objects = usable_for_region(addresses.size());
  if (!objects) return objects.error();
  ibv_mr* const region = ibv_reg_dmabuf_mr(domain.get(), offset, addresses.size(),
                                           reinterpret_cast<std::uintptr_t>(addresses.data()),
                                           descriptor, static_cast<int>(native_access));
  if (region != nullptr) return (*objects)->own(region, ibv_dereg_mr, domain);
  const int number = errno;
  const error failure = shortage::from_device(number, "register a dma-buf with").with_peer(name);
  if (number != EOPNOTSUPP && number != EPROTONOSUPPORT) return failure;
  return failure.with_code(errc::unsupported)
      .with_cause("the device or its kernel driver takes no dma-buf")
      .with_remedy("use memory_source::device_pointer, with a peer-memory driver");
}

result<driver::owned<ibv_mw>> ibverbs_driver::create_window(const owned<ibv_pd>& domain) {
  const auto objects = usable();
  if (!objects) return objects.error();
  ibv_mw* const window = ibv_alloc_mw(domain.get(), IBV_MW_TYPE_2);
  if (window == nullptr) return shortage::from_device(errno, "create a window on").with_peer(name);
  return (*objects)->own(window, ibv_dealloc_mw, domain);
}

}  // namespace adverb::detail
