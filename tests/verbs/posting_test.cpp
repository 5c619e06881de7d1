#include <cerrno>

#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

task<outcome> write_of(connection& link, std::uint64_t bytes, send_flags flags = send_flags::none) {
  return as_task(link.client.write(link.local.slice(0, bytes), link.remote.slice(0, bytes), flags));
}

std::vector<task<outcome>> small_writes(connection& link, std::size_t count) {
  std::vector<task<outcome>> writes;
  writes.reserve(count);
  for (std::size_t i = 0; i < count; ++i) writes.push_back(write_of(link, 8));
  return writes;
}

task<> all_succeed(std::vector<task<outcome>> work) {
  const std::vector<outcome> outcomes = co_await when_all(std::move(work));
  for (const outcome& each : outcomes) must(each);
}

/// A chain as text: '1' where `flag` is set, and '0' where it is not.
std::string marks(const std::vector<device_tap::posted>& chain, bool device_tap::posted::* flag) {
  std::string text;
  for (const device_tap::posted& each : chain) text += each.*flag ? '1' : '0';
  return text;
}

std::string signals(const device_tap& tap) {
  REQUIRE(tap.chains.size() == 1);
  return marks(tap.chains[0], &device_tap::posted::signalled);
}

CONFORMANCE_CASE("32 coroutines that post in one turn cause one ibv_post_send") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  co_await all_succeed(small_writes(link, 32));
  CHECK(tap.calls == "s");
  CHECK(tap.posted_count() == 32);
  CHECK(signals(tap).back() == '1');
  CHECK(std::ranges::count(signals(tap), '1') <= 2);
}

CONFORMANCE_CASE("a large request has a CQE of its own, and so has the one before it") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  std::vector<task<outcome>> writes = small_writes(link, 2);
  writes.push_back(write_of(link, 64 * kib));
  for (task<outcome>& each : small_writes(link, 2)) writes.push_back(std::move(each));
  co_await all_succeed(std::move(writes));
  CHECK(signals(tap) == "01101");
}

CONFORMANCE_CASE("a chain has a CQE for every 256 KiB") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  std::vector<task<outcome>> writes;
  while (writes.size() < 18) writes.push_back(write_of(link, 32 * kib));
  co_await all_succeed(std::move(writes));
  CHECK(signals(tap) ==
        (link.can().acknowledged_sends ? "000000010000000101" : "111111111111111111"));
}

CONFORMANCE_CASE("a lone request is posted in its own turn") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  send_request write = link.client.prepare_write(link.local, link.remote);
  must(write.post());
  CHECK(tap.calls.empty());
  co_await yield();
  CHECK(signals(tap) == "1");
  must(co_await write.completion());
}

CONFORMANCE_CASE("a turn's receives are posted together, and before its sends") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  send_request write = link.client.prepare_write(link.local, link.remote);
  receive_request first = link.client.prepare_recv(link.local);
  receive_request second = link.client.prepare_recv(link.local);
  must(first.post());
  must(write.post());
  must(second.post());
  must(co_await write.completion());
  CHECK(tap.calls == "rs");
}

CONFORMANCE_CASE("payloads up to the limit go inline, unless a fence must come first") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  const std::uint64_t limit = link.client.limits().max_inline_bytes;
  std::vector<task<outcome>> work;
  work.push_back(write_of(link, 1));
  work.push_back(write_of(link, limit));
  work.push_back(write_of(link, limit + 1));
  work.push_back(as_task(link.client.read(link.local.slice(4096, 1), link.remote.slice(0, 1))));
  work.push_back(write_of(link, 1, send_flags::fence));
  co_await all_succeed(std::move(work));
  CHECK(marks(tap.chains.at(0), &device_tap::posted::inlined) == "11000");
}

CONFORMANCE_CASE("memory named by raw address is inlined only on demand, and then needs no key") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  const std::vector<std::byte> unregistered = pattern(16, 1);
  send_request write = link.client.prepare_write(link.local.slice(0, 16), link.remote);
  write[0].sge(0).set_address(link.local.slice(16, 16).address());
  must(co_await write.execute());
  write[0].sge(0).set_address(reinterpret_cast<std::uintptr_t>(unregistered.data()));
  write[0].set_flags(send_flags::inline_data);
  must(co_await write.execute());
  must(co_await link.client.flush(link.remote));
  CHECK_FALSE(tap.chains[0][0].inlined);
  CHECK(tap.chains[1][0].inlined);
  CHECK(holds(link.target.bytes().first(16), 1));
}

CONFORMANCE_CASE(
    "READs, demands, and large requests that no acknowledgement covers are signalled") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  std::vector<task<outcome>> work;
  work.push_back(write_of(link, 8));
  work.push_back(as_task(link.client.read(link.local.slice(8192, 8), link.remote.slice(0, 8))));
  work.push_back(write_of(link, 8, send_flags::signalled));
  work.push_back(write_of(link, 4096));
  work.push_back(write_of(link, 8));
  work.push_back(write_of(link, 8));
  co_await all_succeed(std::move(work));
  CHECK(signals(tap) == (link.can().acknowledged_sends ? "011001" : "011101"));
}

CONFORMANCE_CASE("a request is signalled if the one behind it may have to wait for a receive") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  receive_request receive = co_await posted_receive(link.server, link.target.slice(64, 8));
  std::vector<task<outcome>> work = small_writes(link, 2);
  work.push_back(as_task(link.client.send(link.local.slice(0, 8))));
  work.push_back(write_of(link, 8));
  co_await all_succeed(std::move(work));
  must(co_await receive.completion());
  CHECK(signals(tap) == "0101");
}

CONFORMANCE_CASE("a full queue is never left without a signal that frees its slots") {
  connection link = co_await connected(kib, with_depth(16));
  const device_tap tap{link.client};
  co_await all_succeed(small_writes(link, 200));
  for (const auto& chain : tap.chains) {
    CHECK(chain.size() <= link.client.limits().send_depth);
    CHECK(chain.back().signalled);
  }
  CHECK(tap.posted_count() == 200);
  CHECK(tap.refused_posts == 0);
}

CONFORMANCE_CASE("a post that the device refuses, whole or in part, leaves nobody waiting") {
  struct refusal {
    int taken;
    int status;
    bool names_the_request;
  };
  // Soft-iWARP gives negative numbers or 0, and a failed doorbell names no request.
  static constexpr std::array<refusal, 5> refusals{
      {{0, EINVAL, true}, {2, ENOMEM, true}, {2, -ENOMEM, true}, {2, 0, true}, {4, EIO, false}}};
  for (const refusal& how : refusals) {
    CAPTURE(how.taken);
    CAPTURE(how.status);
    connection link = co_await connected();
    device_tap tap{link.client};
    tap.next_post = [&](ibv_send_wr* first, ibv_send_wr** bad) {
      ibv_send_wr** cut = &first;
      for (int i = 0; i < how.taken; ++i) cut = &(*cut)->next;
      ibv_send_wr* const rest = std::exchange(*cut, nullptr);
      if (first != nullptr) CHECK(tap.forward(first, bad) == 0);
      *cut = rest;
      *bad = how.names_the_request ? rest : nullptr;
      return how.status;
    };
    const std::vector<outcome> outcomes = co_await when_all(small_writes(link, 4));
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      // One that the device took may have finished before the connection ended.
      if (std::cmp_less(i, how.taken) && outcomes[i]) continue;
      must_fail(outcomes[i], {errc::device_failure, errc::disconnected});
    }
    must_fail(link.client.status(), errc::device_failure);
    co_await check_ended(link.server);
  }
}

}  // namespace
}  // namespace adverb::test
