#include "nvme/connecting.hpp"

#include <algorithm>

namespace nvme {
namespace {

std::string nqn_at(std::span<const std::byte> data, std::size_t offset) {
  const std::string_view field{reinterpret_cast<const char*>(&data[offset]), 256};
  return std::string{field.substr(0, field.find('\0'))};
}

}  // namespace

bool is_valid_nqn(std::string_view text) noexcept {
  const auto is_visible = [](unsigned char letter) { return letter > ' ' && letter != 0x7f; };
  return text.starts_with("nqn.") && text.size() > 4 && text.size() <= max_nqn_bytes &&
         std::ranges::all_of(text, is_visible);
}

std::variant<queue_request, rejection_reason> parse_queue_request(
    std::span<const std::byte> private_data) noexcept {
  if (private_data.size() < 32) return rejection_reason::invalid_length;
  if (load<std::uint16_t>(private_data, 0) != 0) return rejection_reason::invalid_format;
  // The size of the host's send queue, which is sent as a zero-based count.
  const unsigned entries = load<std::uint16_t>(private_data, 6) + 1U;
  if (entries < 2 || entries > max_queue_entries) return rejection_reason::invalid_queue_size;
  return queue_request{load<std::uint16_t>(private_data, 2), static_cast<std::uint16_t>(entries)};
}

std::array<std::byte, 32> encode_acceptance(queue_request granted) noexcept {
  std::array<std::byte, 32> private_data{};
  store<std::uint16_t>(private_data, 2, granted.entries);
  return private_data;
}

std::array<std::byte, 4> encode_rejection(rejection_reason reason) noexcept {
  std::array<std::byte, 4> private_data{};
  store<std::uint16_t>(private_data, 2, static_cast<std::uint16_t>(reason));
  return private_data;
}

std::variant<connect_request, completion> parse_connect(command given,
                                                        std::span<const std::byte> data,
                                                        queue_request queue) {
  if (given.field<std::uint16_t>(40) != 0) return completion{status::connect_incompatible_format};
  if (given.field<std::uint16_t>(42) != queue.id) return invalid(connect_parameter::queue_id);
  const unsigned entries = given.field<std::uint16_t>(44) + 1U;
  if (entries < 2 || entries > queue.entries) return invalid(connect_parameter::queue_size);

  connect_request request{.queue_id = queue.id,
                          .queue_entries = static_cast<std::uint16_t>(entries),
                          .controller_id = load<std::uint16_t>(data, 16),
                          .keep_alive_timeout = std::chrono::milliseconds{given.dword(12)},
                          .subsystem_nqn = nqn_at(data, 256),
                          .host = {nqn_at(data, 512)}};
  std::ranges::copy(data.first(request.host.id.size()), request.host.id.begin());
  // The format is not checked: a Linux host reads its NQN from a file that may hold any text.
  if (request.host.nqn.empty() || request.host.nqn.size() > max_nqn_bytes) {
    return invalid(connect_parameter::host_nqn);
  }
  return request;
}

}  // namespace nvme
