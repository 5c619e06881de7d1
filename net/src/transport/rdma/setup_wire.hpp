#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>
#include <adverb/verbs/queue_pair_address.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// What follows a transport list with ports on its TCP connection. docs/wire-format.md has the
// bytes.

namespace adverb::detail {

enum class setup_kind : std::uint8_t {
  connect = 1,
  accept = 2,
  reject = 3,
  probe = 6,
  probe_answer = 7,
  ready = 8
};

/// What became of the listener's end of a probe.
enum class probe_status : std::uint8_t { ready, no_path, failed };

/// How many probes one connection may ask for.
inline constexpr std::size_t most_probes = 16;

struct setup_message {
  using bytes = std::array<std::byte, greeting_bytes{}.size() + queue_pair_address::wire_size>;

  /// Errors: protocol_violation, unsupported. The result views `wire`.
  static result<setup_message> decode(const bytes& wire);
  [[nodiscard]] bytes encode() const noexcept;

  setup_kind kind;
  std::uint8_t port = 0;  ///< A place in the listener's transport list.
  probe_status status = probe_status::ready;
  queue_pair_address address{};
  /// Padded to its kind's limit on arrival, as InfiniBand does.
  std::span<const std::byte> private_data{};
};

/// Collects one message after another from a link.
class setup_reader {
 public:
  /// Gives nothing until a message is complete, which is valid until the next call.
  result<std::optional<setup_message>> read(byte_link& link);

 private:
  setup_message::bytes wire_{};
  std::size_t size_ = 0;
};

/// So little is ever sent that a socket has room for all of it.
result<void> write_whole(byte_link& link, std::span<const std::byte> wire);

}  // namespace adverb::detail
