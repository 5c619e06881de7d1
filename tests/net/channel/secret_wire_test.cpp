#include <sodium.h>

#include "channel/secret/secret_proof.hpp"
#include "support/channel_pair.hpp"
#include "support/hex.hpp"

namespace adverb::test {
namespace {

using detail::challenge_book;

challenge_book::challenge issue_from(challenge_book& book) {
  return challenge_book::read_notice(book.issue()).value();
}

bool is_open_in(challenge_book& book, const challenge_book::challenge& challenge) {
  return book.redeem(std::span{challenge}.first<challenge_book::id_size>()) == challenge;
}

TEST_CASE("a listener keeps only its newest challenges, and takes each once") {
  challenge_book book;
  const challenge_book::challenge oldest = issue_from(book);
  // A few more, since two with the same id count as one.
  for (std::size_t i = 0; i < challenge_book::capacity + 8; ++i) issue_from(book);
  const challenge_book::challenge newest = issue_from(book);
  CHECK_FALSE(is_open_in(book, oldest));
  CHECK(is_open_in(book, newest));
  CHECK_FALSE(is_open_in(book, newest));
}

TEST_CASE("a challenge expires") {
  simulation world;
  challenge_book book;
  const challenge_book::challenge first = issue_from(book);
  const challenge_book::challenge second = issue_from(book);
  must(world.run(as_task(sleep_for(29s))));
  CHECK(is_open_in(book, first));
  must(world.run(as_task(sleep_for(2s))));
  CHECK_FALSE(is_open_in(book, second));
}

TEST_CASE("a change to any byte of a request or an answer spoils its proof") {
  const shared_secret secret = must(shared_secret::from_text("one"));
  const auto greeting = must(detail::channel_greeting::from({.secret = secret}));
  challenge_book book;
  for (std::size_t i = 0; i <= max_connect_private_data; ++i) {
    const detail::secret_proof client{secret, issue_from(book), greeting};
    auto request = client.request();
    if (i < request.size()) request[i] ^= std::byte{1};
    const auto checked = detail::secret_proof::check_request(secret, request, book);
    REQUIRE(checked.has_value() == (i == request.size()));
    if (!checked) continue;
    const auto answer = checked->answer(greeting);
    CHECK(client.is_answered_by(answer));
    for (std::size_t j = 0; j < answer.size(); ++j) {
      auto changed = answer;
      changed[j] ^= std::byte{1};
      CHECK_FALSE(client.is_answered_by(changed));
    }
  }
}

/// The documented formula, written out apart from the library's code.
bytes tag_of(std::string_view secret, const bytes& text) {
  std::array<unsigned char, 32> key{};
  ::crypto_hash_sha256(key.data(), reinterpret_cast<const unsigned char*>(secret.data()),
                       secret.size());
  bytes tag(32);
  ::crypto_auth_hmacsha256(reinterpret_cast<unsigned char*>(tag.data()),
                           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                           key.data());
  tag.resize(16);
  return tag;
}

TASK_TEST_CASE("a peer that follows the documented bytes is accepted") {
  const channel_options options{.secret = must(shared_secret::from_text("open sesame"))};
  channel_listener server = must(co_await channel::listen("tcp://127.0.0.1:0", options));
  queue_pair asking = must(co_await prepare_connection(server.local_address()));
  const bytes question = from_hex("'adv:challenge'");
  const bytes notice =
      attached<rejection>(error_of(co_await asking.establish(question), errc::rejected))
          .private_data;
  REQUIRE(to_hex(notice).starts_with(to_hex(question)));
  const std::string challenge = to_hex(std::span{notice}.subspan(13, 16));

  const std::string start = "'advc' 01 10 0d00 80200000 60ea0000 0000004000000000 00" +
                            to_hex(std::span{notice}.subspan(13, 4)) + "'eleven byte'";
  const std::string covered = "'advs'" + challenge + start;
  const bytes request = from_hex(start + to_hex(tag_of("open sesame", from_hex(covered))));
  queue_pair peer = must(co_await prepare_connection(server.local_address()));
  const auto [accepted, established] = co_await when_all(server.accept(), peer.establish(request));
  must(established);
  CHECK(accepted.has_value());
  const std::span<const std::byte> answer = peer.peer_private_data();
  CHECK(to_hex(answer.subspan(25, 16)) ==
        to_hex(tag_of("open sesame", from_hex(covered + to_hex(answer.first(25))))));
}

}  // namespace
}  // namespace adverb::test
