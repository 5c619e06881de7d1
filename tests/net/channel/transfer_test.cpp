#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// A channel, with memory of the same size at each end. The client's holds pattern 1.
struct site {
  static task<site> prepare(std::size_t size) {
    channel_pair link = co_await connected_channels();
    region near = must(link.client.domain().allocate(size, any_access));
    region far = must(link.server.domain().allocate(size, any_access));
    fill(near.bytes(), 1);
    const remote_slice remote = must(link.server.describe(far));
    co_await check_alive(link);
    co_return site{std::move(near), std::move(far), std::move(link), remote};
  }

  region near;
  region far;
  channel_pair link;
  remote_slice remote;
};

task<> until_touched(const region& memory) {
  while (is_zero(memory.bytes().first(8))) co_await yield();
}

CONFORMANCE_CASE("read and write take arguments in braces") {
  site at = co_await site::prepare(64);
  channel& client = at.link.client;
  must(co_await client.write(at.near, {at.remote.address(), 64, at.remote.key()}));
  must(co_await client.flush(at.remote));
  CHECK(same(at.near.bytes(), at.far.bytes()));

  fill(at.far.bytes(), 2);
  must(co_await client.read({at.near}, {at.remote.address(), 64, at.remote.key()}, {}));
  CHECK(same(at.near.bytes(), at.far.bytes()));

  fill(at.far.bytes(), 3);
  const transfer whole{at.near, at.remote};
  must(co_await client.read({&whole, 1}));
  CHECK(same(at.near.bytes(), at.far.bytes()));
}

CONFORMANCE_CASE("an operation that goes in pieces completes as one") {
  const std::size_t size = mib + 7;
  site at = co_await site::prepare(size);
  channel& client = at.link.client;
  for (const bool reads : {false, true}) {
    const std::array parts{at.near.slice(0, 5), at.near.slice(5, 0), at.near.slice(5, size - 5)};
    if (reads) fill(at.far.bytes(), 2);
    auto moving = reads ? client.read(at.near, at.remote) : client.write(at.near, at.remote);
    const work_completion done = must(co_await moving);
    CHECK(done.byte_length() == size);
    CHECK(done.opcode() == (reads ? opcode::read : opcode::write));
    must(co_await client.flush(at.remote));
    CHECK(same(at.near.bytes(), at.far.bytes()));

    fill(at.near.bytes(), 3);
    const work_completion gathered = must(co_await client.write(parts, at.remote));
    CHECK(gathered.byte_length() == size);
    must(co_await client.flush(at.remote));
    CHECK(holds(at.far.bytes(), 3));
  }
}

CONFORMANCE_CASE(
    "a large operation that is not valid moves nothing, and leaves the channel alone") {
  site at = co_await site::prepare(mib);
  channel& client = at.link.client;
  const region no_target = must(client.domain().allocate(mib));
  must_fail(co_await client.write(at.near, at.remote.slice(0, mib - 1)), errc::length_mismatch);
  must_fail(co_await client.write(at.far, at.remote), errc::local_access);
  must_fail(co_await client.read(no_target, at.remote), errc::local_access);
  const std::array parts{transfer{at.near, at.remote}, transfer{at.near, at.remote.slice(0, 1)}};
  must_fail(co_await client.write(parts), errc::length_mismatch);
  co_await check_alive(at.link);
  CHECK(is_zero(at.far.bytes()));
}

CONFORMANCE_CASE("a large READ with a bad key fails as that, and what waits behind it as a loss") {
  site at = co_await site::prepare(mib);
  channel& client = at.link.client;
  const remote_slice gone = [&] {
    const region brief = must(at.link.server.domain().allocate(mib, any_access));
    return must(at.link.server.describe(brief));
  }();
  auto [bad, behind] = co_await when_all(client.read(at.near, gone),
                                         client.write(at.near.slice(0, 8), at.remote.slice(0, 8)));
  // On iWARP the peer just ends the connection.
  must_fail(bad, {errc::remote_access, errc::disconnected});
  must_fail(behind, errc::disconnected);
  CHECK(is_zero(at.far.bytes()));
}

CONFORMANCE_CASE("a stop lets a WRITE that has begun finish, and cancels those that wait") {
  const std::size_t size = 8 * mib;
  site at = co_await site::prepare(size + mib + 8);
  channel& client = at.link.client;
  auto write = [&](std::size_t offset, std::size_t length) {
    return client.write(at.near.slice(offset, length), at.remote.slice(offset, length));
  };
  auto race = co_await when_any(write(0, size), write(size, mib), write(size + mib, 8),
                                until_touched(at.far));
  must(std::get<0>(race.results));
  must_fail(std::get<1>(race.results), errc::cancelled);
  must_fail(std::get<2>(race.results), errc::cancelled);
  must(co_await client.flush(at.remote));
  CHECK(same(at.far.bytes().first(size), at.near.bytes().first(size)));
  CHECK(is_zero(at.far.bytes().subspan(size)));
  co_await check_alive(at.link);
}

CONFORMANCE_CASE("a stopped bulk transfer posts no more, and says how far it came") {
  const std::size_t size = 32 * mib;
  site at = co_await site::prepare(size);
  const std::array parts{transfer{at.near, at.remote}};
  auto race = co_await when_any(at.link.client.write(parts), until_touched(at.far));
  const auto progress =
      attached<transfer_progress>(error_of(std::get<0>(race.results), errc::cancelled));
  must(co_await at.link.client.flush(at.remote));
  CHECK(progress.bytes > 0);
  CHECK(same(at.far.bytes().first(progress.bytes), at.near.bytes().first(progress.bytes)));
  CHECK(is_zero(at.far.bytes().subspan(progress.bytes)));
}

CONFORMANCE_CASE(
    "more small WRITEs than the window holds keep their order, and a message its place") {
  const std::size_t count = 1000;
  site at = co_await site::prepare(count * 8);
  // All go to the same place, so the last one must win.
  std::vector<task<outcome>> writes;
  writes.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    writes.push_back(as_task(at.link.client.write(at.near.slice(i * 8, 8), at.remote.slice(0, 8))));
  }
  auto send_last = [&]() -> task<> {
    co_await yield();
    co_await send_pattern(at.link.client, 1, 1);
  };
  auto check = [&]() -> task<> {
    co_await expect_pattern(at.link.server, 1, 1);
    CHECK(same(at.far.bytes().first(8), at.near.bytes().last(8)));
  };
  auto all = co_await when_all(when_all(std::move(writes)), send_last(), check());
  for (const outcome& each : std::get<0>(all)) must(each);
}

CONFORMANCE_CASE("a message does not overtake an atomic") {
  site at = co_await site::prepare(8);
  if (!at.link.client.device().capabilities().atomics) {
    must_fail(co_await at.link.client.fetch_add(at.remote, 1), errc::unsupported);
    co_return;
  }
  auto check = [&]() -> task<> {
    co_await expect_pattern(at.link.server, 1, 1);
    CHECK(!is_zero(at.far.bytes()));
  };
  auto all = co_await when_all(at.link.client.fetch_add(at.remote, 1),
                               send_pattern(at.link.client, 1, 1), check());
  CHECK(must(std::get<0>(all)) == 0);
}

CONFORMANCE_CASE("a WRITE that is under way gets through, whichever end closes") {
  for (const bool writer_closes : {false, true}) {
    CAPTURE(writer_closes);
    site at = co_await site::prepare(4 * mib);
    channel& closer = writer_closes ? at.link.client : at.link.server;
    auto [written, closed] =
        co_await when_all(at.link.client.write(at.near, at.remote), closer.close());
    must(written);
    must(closed);
    CHECK(holds(at.far.bytes(), 1));
  }
}

CONFORMANCE_CASE("a READ that is under way gets through when the peer closes") {
  site at = co_await site::prepare(4 * mib);
  fill(at.far.bytes(), 2);
  auto [read, closed] =
      co_await when_all(at.link.client.read(at.near, at.remote), at.link.server.close());
  must(read);
  must(closed);
  CHECK(holds(at.near.bytes(), 2));
}

CONFORMANCE_CASE("a release does not overtake the operations on its grant") {
  for (const bool reads : {false, true}) {
    CAPTURE(reads);
    site at = co_await site::prepare(mib);
    if (reads) fill(at.far.bytes(), 2);
    channel& client = at.link.client;
    grant lent = must(at.link.server.expose(at.far, access::remote_read | access::remote_write));
    auto moving =
        reads ? client.read(at.near, lent.remote()) : client.write(at.near, lent.remote());
    auto [moved, released, revoked] =
        co_await when_all(std::move(moving), client.release(lent.remote()), lent.revoke());
    must(moved);
    must(released);
    must(revoked);
    CHECK(same(at.near.bytes(), at.far.bytes()));
  }
}

}  // namespace
}  // namespace adverb::test
