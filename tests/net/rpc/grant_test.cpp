#include "calling.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a grant is revoked once the peer has released it, and its key is then dead") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  std::vector<std::byte> memory(3 * kib);
  const region source = must(link.client.domain().allocate(kib, access::read_target));
  fill(source.bytes(), 1);
  grant lent = must(link.server.expose(std::span{memory}.subspan(kib, kib),
                                       access::remote_read | access::remote_write));
  const remote_slice window = lent.remote();
  auto use = [&]() -> task<> {
    must(co_await link.client.write(source, window));
    must(co_await link.client.release(window));
  };
  auto both = co_await when_all(lent.revoke(), use());
  must(std::get<0>(both));
  CHECK(holds(std::span{memory}.subspan(kib, kib), 1));
  co_await check_alive(link);
  must_fail(co_await link.client.read(source, window), {errc::remote_access, errc::disconnected});
}

CONFORMANCE_CASE("a grant covers its own memory alone, which need not be writable") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  static constexpr std::string_view constant = "read only, and then some more";
  const grant lent = must(link.server.expose(std::as_bytes(std::span{constant}).first(9)));
  const region into = must(link.client.domain().allocate(10, access::read_target));
  must(co_await link.client.read(into.slice(0, 9), lent.remote()));
  CHECK(same(into.slice(0, 9).bytes(), std::as_bytes(std::span{constant}).first(9)));
  const remote_slice wider{lent.remote().address(), 10, lent.remote().key()};
  must_fail(co_await link.client.read(into, wider), {errc::remote_access, errc::disconnected});
}

CONFORMANCE_CASE("many grants are released at once") {
  channel_pair link = co_await connected_channels();
  std::vector<std::byte> memory(300);
  std::vector<grant> grants;
  std::vector<task<result<void>>> work;
  while (grants.size() < memory.size()) {
    grants.push_back(must(link.server.expose(std::span{memory}.subspan(grants.size(), 1))));
    work.push_back(grants.back().revoke());
    work.push_back(link.client.release(grants.back().remote()));
  }
  const std::vector<result<void>> outcomes = co_await when_all(std::move(work));
  for (const result<void>& each : outcomes) must(each);
}

CONFORMANCE_CASE("a grant that is not released costs the connection, and no release is confirmed") {
  for (const bool waits : {true, false}) {
    channel_pair link = co_await connected_channels(with_short_grace());
    std::vector<std::byte> memory(kib);
    std::optional<grant> lent = must(link.server.expose(memory));
    const remote_slice window = lent->remote();
    if (waits) must_fail(co_await lent->revoke(), errc::disconnected);
    lent.reset();
    check_mentions(error_of(link.server.status(), errc::disconnected), "did not release");
    must_fail(co_await link.client.release(window), errc::disconnected);
  }
}

CONFORMANCE_CASE("a handler READs one of the caller's buffers, and WRITEs another") {
  rpc_server methods;
  methods.handle("copy", [](rpc_context& call, message) -> reply_task {
    CHECK(call.grant_count() == 3);
    CHECK_FALSE(call.grant(3).valid());
    const region through =
        must(call.channel().domain().allocate(call.grant(0).size(), access::read_target));
    must(co_await call.channel().read(through, call.grant(0)));
    must(co_await call.channel().release(call.grant(0)));
    must(co_await call.channel().write(through, call.grant(1)));
    co_return message{};
  });
  auto use = [&](rpc_client& client) -> task<> {
    const std::vector<std::byte> from = pattern(100'000, 1);
    std::vector<std::byte> to(from.size());
    const std::array<lent_memory, 3> lent{{{from}, {to, access::remote_write}, {}}};
    must(co_await client.call("copy", {}, {.grants = lent}));
    CHECK(holds(to, 1));
    const std::array<lent_memory, 2> useless{{{from}, {to, access::local}}};
    must_fail(co_await client.call("copy", {}, {.grants = useless}), errc::local_access);
    co_await check_callable(client);
  };
  co_await with_client(methods, use);
}

/// A storage server whose disk takes as many microseconds as the request says, stop or no stop.
reply_task read_block(rpc_context& call, message request) {
  const region block = must(call.channel().domain().allocate(call.grant(0).size()));
  fill(block.bytes(), 1);
  static_cast<void>(co_await shield(1h, sleep_for(1us * std::stoi(std::string{request.text()}))));
  const outcome written = co_await shield(1h, call.channel().write(block, call.grant(0)));
  if (!written) co_return written.error();
  co_return message{};
}

/// Times out, reuses the buffer at once, and looks at it again once any late WRITE has had its
/// time.
task<bool> times_out_safely(rpc_client& client, std::size_t disk_us, duration timeout) {
  std::vector<std::byte> buffer(64 * kib);
  const std::array lent{lent_memory{buffer, access::remote_write}};
  const std::string request = std::to_string(disk_us);
  const result<message> reply =
      co_await client.call("read", request, {.timeout = timeout, .grants = lent});
  if (reply) CHECK(holds(buffer, 1));
  fill(buffer, 2);
  must(co_await sleep_for((1us * disk_us) + 2ms));
  static_cast<void>(co_await client.call("echo"));
  CHECK(holds(buffer, 2));
  co_return reply.has_value();
}

CONFORMANCE_CASE("no late WRITE lands in the buffer of a storage client that timed out") {
  rpc_server methods;
  methods.handle("read", read_block);
  auto use = [&](rpc_client& client) -> task<> {
    for (std::size_t i = 0; i < scaled(40, 2000); ++i)
      co_await times_out_safely(client, i * 331 % 5000, in_vm() ? 4ms : 1ms);
    co_await check_callable(client);

    // This disk outlasts the grace period.
    rpc_client hasty =
        must(co_await rpc_client::connect(client.channel().peer_address(), with_short_grace()));
    const std::size_t disk_us = in_vm() ? 900'000 : 300'000;
    // Long enough for the call to be sent, which on an RDMA device follows a registration.
    const duration patience = in_vm() ? 300ms : 1ms;
    const bool answered = co_await times_out_safely(hasty, disk_us, patience);
    CHECK_FALSE(answered);
    must_fail(hasty.channel().status(), errc::disconnected);
  };
  co_await with_client(methods, use);
}

}  // namespace
}  // namespace adverb::test
