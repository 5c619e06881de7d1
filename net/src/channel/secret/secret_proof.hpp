#pragma once

#include <adverb/net/shared_secret.hpp>
#include <adverb/verbs/private_data.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "channel/link/channel_wire.hpp"
#include "transport/challenge_book.hpp"

// docs/protocols.md has the bytes.

namespace adverb::detail {

/// One handshake's proofs that both ends have the secret. They follow the greetings, and cover
/// those, the listener's challenge and a nonce of the client's.
class secret_proof {
 public:
  static constexpr std::size_t tag_size = 16;
  using request_bytes = std::array<std::byte, max_connect_private_data>;
  using answer_bytes = std::array<std::byte, channel_greeting::wire_size + tag_size>;

  /// For the end that connects.
  secret_proof(const shared_secret& secret, const challenge_book::challenge& challenge,
               const channel_greeting& own) noexcept;
  [[nodiscard]] const request_bytes& request() const noexcept { return request_; }
  [[nodiscard]] bool is_answered_by(std::span<const std::byte> private_data) const noexcept;

  /// For the end that accepts. It uses up the challenge that the request names.
  /// Errors: permission_denied, for a wrong proof; not_found, for a challenge that is not open.
  static result<secret_proof> check_request(const shared_secret& secret,
                                            std::span<const std::byte> private_data,
                                            challenge_book& challenges) noexcept;
  [[nodiscard]] answer_bytes answer(const channel_greeting& own) const noexcept;

 private:
  using tag = std::array<std::byte, tag_size>;

  secret_proof(const shared_secret& secret, const challenge_book::challenge& challenge) noexcept
      : secret_(secret), challenge_(challenge) {}

  /// The client's for an empty `listeners_greeting`, and else the listener's.
  [[nodiscard]] tag sign(std::span<const std::byte> listeners_greeting) const noexcept;

  shared_secret secret_;
  challenge_book::challenge challenge_;
  request_bytes request_{};
};

/// Why a listener turns a peer away for its secret. The numbers are on the wire.
enum class denial : std::uint8_t { client_has_none = 1, listener_has_none, secrets_differ };

[[nodiscard]] std::array<std::byte, 5> encode_denial(denial reason) noexcept;
[[nodiscard]] std::optional<denial> decode_denial(std::span<const std::byte> private_data) noexcept;
/// `permission_denied`, in words that hold at both ends.
[[nodiscard]] error explain(denial reason) noexcept;

}  // namespace adverb::detail
