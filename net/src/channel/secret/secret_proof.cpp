#include "secret_proof.hpp"

#include <sodium.h>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr std::array secret_magic{std::byte{'a'}, std::byte{'d'}, std::byte{'v'}, std::byte{'s'}};

// A request is a greeting, the challenge's id, a nonce and the tag.
constexpr std::size_t id_offset = channel_greeting::wire_size;
constexpr std::size_t nonce_offset = id_offset + challenge_book::id_size;
constexpr std::size_t tag_offset = max_connect_private_data - secret_proof::tag_size;

bool is_same_tag(std::span<const std::byte> given,
                 std::span<const std::byte, secret_proof::tag_size> expected) noexcept {
  return given.size() >= expected.size() &&
         ::sodium_memcmp(given.data(), expected.data(), expected.size()) == 0;
}

}  // namespace

secret_proof::secret_proof(const shared_secret& secret, const challenge_book::challenge& challenge,
                           const channel_greeting& own) noexcept
    : secret_proof(secret, challenge) {
  std::ranges::copy(own.encode(), request_.begin());
  std::copy_n(challenge.begin(), challenge_book::id_size, &request_[id_offset]);
  ::randombytes_buf(&request_[nonce_offset], tag_offset - nonce_offset);
  std::ranges::copy(sign({}), &request_[tag_offset]);
}

bool secret_proof::is_answered_by(std::span<const std::byte> private_data) const noexcept {
  constexpr std::size_t greeting_size = channel_greeting::wire_size;
  return private_data.size() >= greeting_size &&
         is_same_tag(private_data.subspan(greeting_size), sign(private_data.first(greeting_size)));
}

result<secret_proof> secret_proof::check_request(const shared_secret& secret,
                                                 std::span<const std::byte> private_data,
                                                 challenge_book& challenges) noexcept {
  if (private_data.size() < sizeof(request_bytes)) return explain(denial::secrets_differ);
  const auto challenge =
      challenges.redeem(private_data.subspan<id_offset, challenge_book::id_size>());
  if (!challenge) {
    return error{errc::not_found}.with_cause(
        "the client answered a challenge that is used up, too old or another listener's");
  }
  secret_proof proof{secret, *challenge};
  std::copy_n(private_data.begin(), proof.request_.size(), proof.request_.begin());
  if (!is_same_tag(private_data.subspan(tag_offset), proof.sign({}))) {
    return explain(denial::secrets_differ);
  }
  return proof;
}

secret_proof::answer_bytes secret_proof::answer(const channel_greeting& own) const noexcept {
  const auto greeting = own.encode();
  answer_bytes wire{};
  std::ranges::copy(sign(greeting), std::ranges::copy(greeting, wire.begin()).out);
  return wire;
}

secret_proof::tag secret_proof::sign(std::span<const std::byte> listeners_greeting) const noexcept {
  crypto_auth_hmacsha256_state state;
  ::crypto_auth_hmacsha256_init(&state, secret_.key_.data(), secret_.key_.size());
  const std::array<std::span<const std::byte>, 4> parts{
      secret_magic, challenge_, std::span{request_}.first(tag_offset), listeners_greeting};
  for (const std::span<const std::byte> part : parts) {
    ::crypto_auth_hmacsha256_update(&state, reinterpret_cast<const unsigned char*>(part.data()),
                                    part.size());
  }
  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> whole{};
  ::crypto_auth_hmacsha256_final(&state, whole.data());
  tag shortened{};
  std::copy_n(std::as_bytes(std::span{whole}).begin(), shortened.size(), shortened.begin());
  return shortened;
}

std::array<std::byte, 5> encode_denial(denial reason) noexcept {
  std::array<std::byte, 5> wire{};
  *std::ranges::copy(secret_magic, wire.begin()).out = static_cast<std::byte>(reason);
  return wire;
}

std::optional<denial> decode_denial(std::span<const std::byte> private_data) noexcept {
  if (private_data.size() <= secret_magic.size() ||
      !std::ranges::equal(private_data.first(secret_magic.size()), secret_magic)) {
    return std::nullopt;
  }
  return static_cast<denial>(private_data[secret_magic.size()]);
}

error explain(denial reason) noexcept {
  error denied{errc::permission_denied};
  switch (reason) {
    case denial::client_has_none:
      return denied.with_cause("the listener has a secret, and the client has none");
    case denial::listener_has_none:
      return denied.with_cause("the client has a secret, and the listener has none");
    case denial::secrets_differ: return denied.with_cause("the two ends have different secrets");
  }
  return denied;
}

}  // namespace adverb::detail
