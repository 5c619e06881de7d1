// Valkey's RDMA protocol, with adverb at both ends.

#include "resp_store.hpp"
#include "valkey_peers.hpp"

namespace adverb::test {
namespace {

constexpr std::size_t window = kv::valkey_stream::window_bytes;

std::string text_of_size(std::size_t size, std::size_t seed) {
  std::string text(size, '\0');
  fill(std::as_writable_bytes(std::span{text}), seed);
  return text;
}

std::string as_bulk(std::string_view value) {
  return fmt::format("${}\r\n{}\r\n", value.size(), value);
}

template <class... Words>
task<result<std::optional<std::string>>> ask(const std::string& address,
                                             std::optional<std::string_view> password,
                                             const Words&... words) {
  kv::valkey_call_options options{.timeout = 120s};
  if (password) options.password = *password;
  return kv::call_valkey(address, {std::string{words}...}, options);
}

task<> check_answers(std::string address) {
  const std::optional<std::string> reply = must(co_await ask(address, {}, "PING"));
  CHECK((reply == "PONG"));
}

CONFORMANCE_CASE("values cross the end of both windows, wherever that falls") {
  auto talk = [](kv::valkey_stream& stream) -> task<> {
    // The first command fills the server's window to the byte.
    for (const std::size_t size : {window - 31, std::size_t{4}, window - 3, mib, std::size_t{0}}) {
      CAPTURE(size);
      const std::string value = text_of_size(size, size);
      const std::string set = as_array({"SET", "k", value});
      must(co_await write_text(stream, set));
      co_await check_reads(stream, "+OK\r\n");
      must(co_await write_text(stream, "GET k\r\n"));
      const std::string reply = as_bulk(value);
      co_await check_reads(stream, reply);
    }
  };
  auto use = [&](std::string address) -> task<> {
    must(co_await with_valkey_stream(address, talk));
  };
  CHECK(as_array({"SET", "k", std::string(window - 31, 'v')}).size() == window);
  co_await with_valkey_store(use);
}

CONFORMANCE_CASE(
    "a pipeline of many windows is answered in order, though written before any read") {
  constexpr int commands = 60'000;
  auto talk = [](kv::valkey_stream& stream) -> task<> {
    std::string requests;
    std::string replies;
    for (int i = 1; i <= commands; ++i) {
      requests += "INCR counter\r\n";
      replies += fmt::format(":{}\r\n", i);
    }
    // First in more messages than the server has receives for.
    const std::string_view all = requests;
    for (std::size_t i = 0; i < 1500; ++i) must(co_await write_text(stream, all.substr(5 * i, 5)));
    must(co_await write_text(stream, all.substr(7500)));
    co_await check_reads(stream, replies);
  };
  auto use = [&](std::string address) -> task<> {
    must(co_await with_valkey_stream(address, talk));
  };
  co_await with_valkey_store(use);
}

CONFORMANCE_CASE(
    "a client that stops reading holds up no other, and gets all once it reads again") {
  const std::string value = text_of_size(300 * kib, 1);
  auto use = [&](std::string address) -> task<> {
    must(co_await ask(address, {}, "SET", "k", value));
    auto talk = [&](kv::valkey_stream& stream) -> task<> {
      for (int i = 0; i < 8; ++i) must(co_await write_text(stream, "GET k\r\n"));
      for (int i = 0; i < 2; ++i) co_await check_answers(address);
      const std::string reply = as_bulk(value);
      for (int i = 0; i < 8; ++i) co_await check_reads(stream, reply);
    };
    must(co_await with_valkey_stream(address, talk));
  };
  co_await with_valkey_store(use);
}

CONFORMANCE_CASE("clients that never read are dropped once another needs their memory") {
  const std::string value = text_of_size(mib, 1);
  auto use = [&](std::string address) -> task<> {
    must(co_await ask(address, {}, "SET", "k", value));
    event one_was_dropped;
    auto stall = [&]() -> task<> {
      hand_played_client client = co_await hand_played_client::connect(address);
      co_await client.write("GET k\r\n", 7);
      const result<void> closed = co_await client.connection.wait_closed();
      if (closed) one_was_dropped.set();
    };
    auto be_served = [&]() -> task<> {
      must(co_await one_was_dropped.wait());
      const std::optional<std::string> reply = must(co_await ask(address, {}, "GET", "k"));
      CHECK((reply == value));
    };
    // The budget has room for four of their replies.
    co_await when_any(when_all(stall(), stall(), stall(), stall(), stall(), stall()), be_served());
  };
  const kv::resp_options options{.budget_bytes = 4 * mib};
  co_await with_valkey_store(use, options);
}

CONFORMANCE_CASE(
    "the server follows a tiny window, a total after plain WRITEs, and feature messages") {
  auto use = [](std::string address) -> task<> {
    hand_played_client client = co_await hand_played_client::connect(address);
    CHECK(client.server_window.size() == window);
    co_await client.send("0001 0007 0000000000000000000000000000000000000000 ff");
    co_await client.send("0002");
    co_await client.send("0000 0009");
    const std::string features = co_await client.next();
    CHECK(features == to_hex(from_hex("0000 0009", 32)));

    co_await client.write("PI", std::nullopt);
    co_await client.write("", 0);
    co_await client.write("NG", std::nullopt);
    co_await client.write("\r\n", 6);
    std::string reply;
    for (int i = 0; i < 3; ++i) {
      co_await client.announce(3);
      reply += co_await client.next();
    }
    CHECK(reply == "'+PO''NG\r''\n'");
    const std::string when_idle = co_await client.next(false);
    CHECK(when_idle == to_hex(from_hex("0002", 32)));
  };
  co_await with_valkey_store(use);
}

CONFORMANCE_CASE(
    "an immediate that overruns the window, or a bad message, ends that client alone") {
  auto use = [](std::string address) -> task<> {
    auto bystander = [&](kv::valkey_stream& stream) -> task<> {
      for (const std::uint32_t immediate : {std::uint32_t{window - 1}, UINT32_MAX}) {
        hand_played_client client = co_await hand_played_client::connect(address);
        co_await client.write("\r\n", 2);
        co_await client.write("SET k v\r\n", immediate);
        must(co_await client.connection.wait_closed());
      }
      for (const auto& [hex, size] : {std::pair{"0004", 32U}, {"0002", 31U}, {"0003", 32U}}) {
        hand_played_client client = co_await hand_played_client::connect(address);
        co_await client.send(hex, size);
        must(co_await client.connection.wait_closed());
      }
      must(co_await write_text(stream, "DBSIZE\r\n"));
      co_await check_reads(stream, ":0\r\n");
    };
    must(co_await with_valkey_stream(address, bystander));
  };
  co_await with_valkey_store(use);
}

CONFORMANCE_CASE("a client that vanishes within a command changes nothing, and QUIT is answered") {
  auto quit = [](kv::valkey_stream& stream) -> task<> {
    must(co_await write_text(stream, "GET k\r\nQUIT\r\n"));
    co_await check_reads(stream, "$-1\r\n+OK\r\n");
    std::array<std::byte, 1> more{};
    must_fail(co_await stream.read_some(more), errc::disconnected);
  };
  auto use = [&](std::string address) -> task<> {
    hand_played_client client = co_await hand_played_client::connect(address);
    const std::string_view half = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$9\r\nabc";
    co_await client.write(half, static_cast<std::uint32_t>(half.size()));
    client.connection.abort();
    must_fail(co_await with_valkey_stream(address, quit), errc::disconnected);
  };
  co_await with_valkey_store(use);
}

CONFORMANCE_CASE("a store with a secret wants AUTH over Valkey's protocol too") {
  auto use = [](std::string address) -> task<> {
    check_mentions(error_of(co_await ask(address, {}, "SET", "k", "v"), errc::permission_denied),
                   "NOAUTH");
    check_mentions(error_of(co_await ask(address, "no", "SET", "k", "v"), errc::permission_denied),
                   "WRONGPASS");
    const std::optional<std::string> stored = must(co_await ask(address, "sesame", "GET", "k"));
    CHECK_FALSE(stored.has_value());
    must_fail(co_await ask(address, "sesame", "LPUSH", "k", "v"), errc::remote_failure);
  };
  const kv::resp_options options{.secret = must(shared_secret::from_text("sesame"))};
  co_await with_valkey_store(use, options);
}

}  // namespace
}  // namespace adverb::test
