#include <adverb/verbs/internal/byte_order.hpp>
#include <adverb/verbs/remote_slice.hpp>

namespace adverb {

std::array<std::byte, remote_slice::wire_size> remote_slice::encode() const noexcept {
  std::array<std::byte, wire_size> wire{};
  detail::put<0>(wire, address_);
  // An invalid one must overflow again at the peer. Its address can't be 0.
  detail::put<8>(wire, valid_ ? size_ : std::numeric_limits<std::uint64_t>::max());
  detail::put<16>(wire, key_);
  return wire;
}

result<remote_slice> remote_slice::decode(std::span<const std::byte> wire) {
  constexpr literal operation = "decode a remote slice";
  if (wire.size() != wire_size) {
    return error{errc::length_mismatch, operation}.with_cause("it has {} bytes, not {}",
                                                              wire.size(), wire_size);
  }
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint32_t key = 0;
  detail::get<0>(wire.first<wire_size>(), address);
  detail::get<8>(wire.first<wire_size>(), size);
  detail::get<16>(wire.first<wire_size>(), key);
  const remote_slice decoded{address, size, key};
  if (!decoded.valid()) {
    return error{errc::out_of_range, operation}.with_cause("it ends past the last address");
  }
  return decoded;
}

}  // namespace adverb
