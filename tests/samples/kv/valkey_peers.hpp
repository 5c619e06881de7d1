#pragma once

#include "kv/resp_server.hpp"
#include "kv/valkey_client.hpp"
#include "kv/valkey_stream.hpp"
#include "support/connection.hpp"
#include "support/hex.hpp"

namespace adverb::test {

/// Serves Valkey's protocol on the device under test and two cores, while `use(address)` runs.
template <class Use>
task<> with_valkey_store(Use& use, const kv::resp_options& options) {
  const protection_domain domain = must(protection_domain::create());
  kv::store data{domain, 16 * mib, {.count = 2, .reactor = {.wait = wait_policy::sleep}}};
  const std::string at = address_under_test();
  kv::resp_listeners listeners;
  listeners.rdma = must(co_await listen(at));
  const std::string address = listeners.rdma->local_address();
  task<> serving = kv::serve_resp(std::move(listeners), data, options);
  co_await when_any(std::move(serving), use(address));
}

template <class Use>
task<> with_valkey_store(Use& use) {
  static const kv::resp_options usual;
  return with_valkey_store(use, usual);
}

inline task<queue_pair> unconnected_valkey_client(std::string address) {
  queue_pair_options options = usual_options();
  options.receive_depth = kv::valkey_stream::options().receive_depth;
  options.rnr_retry = rnr_retry_forever;
  co_return must(co_await prepare_connection(address, options));
}

/// Awaits `use(stream)` on a new connection, and gives how that ended.
template <class Use>
task<result<void>> with_valkey_stream(std::string address, Use& use) {
  const kv::valkey_stream::user run = [&](kv::valkey_stream& stream) -> task<result<void>> {
    co_await use(stream);
    co_return {};
  };
  kv::valkey_traffic traffic;
  queue_pair connection = co_await unconnected_valkey_client(address);
  auto running =
      kv::valkey_stream::run(std::move(connection), kv::valkey_stream::role::client, traffic, run);
  co_return co_await running;
}

inline task<result<void>> write_text(kv::valkey_stream& stream, std::string_view text) {
  return stream.write_all(std::as_bytes(std::span{text}));
}

inline task<> check_reads(kv::valkey_stream& stream, std::string_view expected) {
  std::string came(expected.size(), '\0');
  for (auto rest = std::as_writable_bytes(std::span{came}); !rest.empty();) {
    rest = rest.subspan(must(co_await stream.read_some(rest)));
  }
  CHECK_MESSAGE((came == expected), came.substr(0, 100));
}

/// A client that plays the protocol by hand, one step at a time.
class hand_played_client {
 public:
  /// Returns once the server has announced its window.
  static task<hand_played_client> connect(std::string address) {
    queue_pair connection = co_await unconnected_valkey_client(address);
    hand_played_client client{std::move(connection)};
    must(co_await client.connection.establish());
    const std::string announcement = co_await client.next();
    client.server_window = must(kv::valkey_message::decode(from_hex(announcement))).window;
    co_return client;
  }

  /// The next control message in hexadecimal, or else the bytes that were written, in quotes.
  task<std::string> next(bool skip_keepalives = true) {
    for (;;) {
      const work_completion came = must(co_await receive_.completion());
      const std::string message = to_hex(memory_.bytes().first(32));
      must(receive_.post());
      if (came.opcode() == opcode::recv_of_write) {
        const auto text = window_.bytes().subspan(std::exchange(read_, read_ + *came.immediate()));
        co_return fmt::format("'{}'", std::string_view{reinterpret_cast<const char*>(text.data()),
                                                       *came.immediate()});
      }
      CHECK(came.byte_length() == 32);
      if (!skip_keepalives || !message.starts_with("0002")) co_return message;
    }
  }

  task<> announce(std::uint32_t size) {
    const remote_slice own = must(connection.describe(window_));
    read_ = 0;
    const std::string hex =
        fmt::format("0003 {:028} {:016x} {:08x} {:08x}", 0, own.address(), size, own.key());
    co_await send(hex);
  }

  task<> send(std::string_view hex, std::size_t size = 32) {
    const registered_slice message = staged(from_hex(hex, size));
    expect_at_worst_the_end(co_await connection.send(message));
  }

  task<> write(std::string_view text, std::optional<std::uint32_t> immediate) {
    send_request request = connection.prepare_write(staged(std::as_bytes(std::span{text})),
                                                    server_window.slice(written_, text.size()));
    request[0].set_immediate(immediate);
    written_ += text.size();
    expect_at_worst_the_end(co_await request.execute());
  }

  queue_pair connection;
  remote_slice server_window;

 private:
  explicit hand_played_client(queue_pair unconnected)
      : connection(std::move(unconnected)),
        window_(must(connection.domain().allocate(4 * kib, access::remote_write))),
        memory_(must(connection.domain().allocate(4 * kib))),
        receive_(connection.prepare_recv(memory_.slice(0, 32))) {
    must(receive_.post());
  }

  registered_slice staged(std::span<const std::byte> data) {
    std::ranges::copy(data, memory_.bytes().begin() + 32);
    return memory_.slice(32, data.size());
  }

  /// A server may end the connection before it has acknowledged what made it do so.
  static void expect_at_worst_the_end(const outcome& sent) {
    if (!sent) must_fail(sent, errc::disconnected);
  }

  region window_;
  region memory_;
  receive_request receive_;
  std::size_t read_ = 0;
  std::size_t written_ = 0;
};

}  // namespace adverb::test
