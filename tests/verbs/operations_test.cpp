#include <cstring>
#include <set>

#include "support/connection.hpp"

namespace adverb::test {
namespace {

constexpr std::uint64_t largest_message = (3 * mib) + 1;

std::vector<std::uint64_t> telling_sizes(const queue_pair& qp) {
  const std::uint64_t inlined = qp.limits().max_inline_bytes;
  REQUIRE(inlined > 1);
  return {0,    1,    inlined - 1, inlined,        inlined + 1,
          4095, 4096, 4097,        (64 * kib) + 3, largest_message};
}

std::uint64_t word_at(const region& memory, std::uint64_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, memory.slice(offset, 8).bytes().data(), 8);
  return word;
}

void check_completion(const work_completion& done, opcode kind, std::uint64_t bytes,
                      const queue_pair& qp) {
  CHECK(done.status() == completion_status::success);
  CHECK(done.opcode() == kind);
  CHECK(done.is_send() == (kind != opcode::recv && kind != opcode::recv_of_write));
  CHECK(done.byte_length() == bytes);
  CHECK(done.queue_pair_number() == qp.native_handle()->qp_num);
  CHECK(done.id() == 0);
  CHECK(done.vendor_error() == 0);
  CHECK(done.pkey_index() == 0);
  if (!done.is_send()) return;
  CHECK(done.flags() == completion_flags::none);
  CHECK(done.source_queue_pair() == 0);
  CHECK_FALSE(done.immediate().has_value());
}

CONFORMANCE_CASE("a message of any size arrives byte for byte, and nothing after it is touched") {
  connection link = co_await connected(largest_message + 1);
  for (const std::uint64_t size : telling_sizes(link.client)) {
    CAPTURE(size);
    fill(link.local.slice(0, size + 1).bytes(), size);
    receive_request receive = co_await posted_receive(link.server, link.target);
    const work_completion sent = must(co_await link.client.send(link.local.slice(0, size)));
    const work_completion received = must(co_await receive.completion());
    check_completion(sent, opcode::send, size, link.client);
    check_completion(received, opcode::recv, size, link.server);
    CHECK_FALSE(received.immediate().has_value());
    CHECK(holds(link.target.slice(0, size).bytes(), size));
    CHECK(is_zero(link.target.slice(size, 1).bytes()));
  }
}

CONFORMANCE_CASE("a WRITE of any size is in the peer's memory once a flush returns") {
  connection link = co_await connected(largest_message + 2);
  for (const std::uint64_t size : telling_sizes(link.client)) {
    CAPTURE(size);
    fill(link.local.slice(0, size + 1).bytes(), size);
    const work_completion written =
        must(co_await link.client.write(link.local.slice(0, size), link.remote.slice(1, size)));
    must(co_await link.client.flush(link.remote));
    check_completion(written, opcode::write, size, link.client);
    CHECK(holds(link.target.slice(1, size).bytes(), size));
    CHECK(is_zero(link.target.slice(0, 1).bytes()));
    CHECK(is_zero(link.target.slice(size + 1, 1).bytes()));
  }
}

CONFORMANCE_CASE("a READ of any size brings the peer's bytes, with no coroutine at the peer") {
  connection link = co_await connected(largest_message + 2);
  for (const std::uint64_t size : telling_sizes(link.client)) {
    CAPTURE(size);
    fill(link.target.slice(1, size + 1).bytes(), size);
    const work_completion read =
        must(co_await link.client.read(link.local.slice(0, size), link.remote.slice(1, size)));
    check_completion(read, opcode::read, size, link.client);
    CHECK(holds(link.local.slice(0, size).bytes(), size));
    CHECK(is_zero(link.local.slice(size, 1).bytes()));
  }
}

CONFORMANCE_CASE(
    "an empty message fits an empty receive, and the accepting end can do it all too") {
  connection link = co_await connected();
  auto send_later = [&]() -> task<outcome> {
    co_await yield();
    co_return co_await link.client.send(registered_slice{});
  };
  auto [received, sent] = co_await when_all(link.server.recv(registered_slice{}), send_later());
  check_completion(must(sent), opcode::send, 0, link.client);
  check_completion(must(received), opcode::recv, 0, link.server);

  connection reversed{std::move(link.server), std::move(link.client), 1};
  co_await check_alive(reversed);
}

CONFORMANCE_CASE("a list is gathered and scattered in order, without its empty elements") {
  connection link = co_await connected();
  const region other = must(link.client.domain().allocate(8 * kib));
  for (const std::uint64_t unit : {8U, 3000U}) {
    CAPTURE(unit);
    const std::vector<std::byte> whole = pattern(3 * unit, unit);
    const std::vector<registered_slice> gather{
        link.local.slice(9000, unit), {}, other.slice(5, 2 * unit), other.slice(0, 0)};
    std::memcpy(gather[0].bytes().data(), whole.data(), unit);
    std::memcpy(gather[2].bytes().data(), &whole[unit], 2 * unit);
    const std::vector<registered_slice> scatter{link.target.slice(20000, 2 * unit),
                                                {},
                                                link.target.slice(100, unit),
                                                link.target.slice(30000, 16)};

    receive_request receive = link.server.prepare_recv(scatter);
    must(receive.post());
    co_await yield();
    must(co_await link.client.write(gather, link.remote.slice(40000, 3 * unit)));
    must(co_await link.client.send(gather));
    const work_completion received = must(co_await receive.completion());
    CHECK(received.byte_length() == 3 * unit);
    CHECK(same(scatter[0].bytes(), std::span{whole}.first(2 * unit)));
    CHECK(same(scatter[2].bytes(), std::span{whole}.last(unit)));
    CHECK(is_zero(scatter[3].bytes()));
    CHECK(same(link.target.slice(40000, 3 * unit).bytes(), whole));
  }
}

CONFORMANCE_CASE("a READ scatters where the device can, and is refused where it can't") {
  connection link = co_await connected();
  fill(link.target.bytes(), 3);
  const std::vector<registered_slice> scatter{link.local.slice(8000, 5000),
                                              link.local.slice(0, 100)};
  const outcome read = co_await link.client.read(scatter, link.remote.slice(0, 5100));
  if (link.client.limits().max_read_elements < 2) {
    must_fail(read, errc::too_large);
    CHECK(is_zero(link.local.bytes()));
    co_return;
  }
  must(read);
  CHECK(same(scatter[0].bytes(), link.target.slice(0, 5000).bytes()));
  CHECK(same(scatter[1].bytes(), link.target.slice(5000, 100).bytes()));
}

CONFORMANCE_CASE("immediate data arrives in host order, or is unsupported") {
  connection link = co_await connected();
  fill(link.local.bytes(), 4);
  for (const std::uint64_t size : {0U, 16U, 5000U}) {
    CAPTURE(size);
    const registered_slice from = link.local.slice(0, size);
    const remote_slice to = link.remote.slice(32 * kib, size);
    if (!link.can().immediate_data) {
      must_fail(co_await link.client.send_with_immediate(from, 1), errc::unsupported);
      must_fail(co_await link.client.write_with_immediate(from, to, 1), errc::unsupported);
      continue;
    }
    receive_request first = co_await posted_receive(link.server, link.target.slice(0, 8 * kib));
    receive_request second = co_await posted_receive(link.server, link.target.slice(16 * kib, 4));
    const outcome sent = co_await link.client.send_with_immediate(from, 0x01020304);
    const outcome written = co_await link.client.write_with_immediate(from, to, 0);
    check_completion(must(sent), opcode::send_with_immediate, size, link.client);
    check_completion(must(written), opcode::write_with_immediate, size, link.client);

    const work_completion message = must(co_await first.completion());
    check_completion(message, opcode::recv, size, link.server);
    CHECK(message.immediate() == 0x01020304U);
    CHECK(has(message.flags(), completion_flags::with_immediate));
    CHECK(holds(link.target.slice(0, size).bytes(), 4));

    const work_completion notice = must(co_await second.completion());
    check_completion(notice, opcode::recv_of_write, size, link.server);
    CHECK(notice.immediate() == 0U);
    CHECK(holds(link.target.slice(32 * kib, size).bytes(), 4));
    CHECK(is_zero(link.target.slice(16 * kib, 4).bytes()));
  }
  co_await check_alive(link);
}

CONFORMANCE_CASE("atomics give the old value and change the word, or are unsupported") {
  connection link = co_await connected();
  const remote_slice word = link.remote.slice(8, 8);
  if (!link.can().atomics) {
    must_fail(co_await link.client.fetch_add(word, 1), errc::unsupported);
    must_fail(co_await link.client.compare_swap(word, 0, 1), errc::unsupported);
    co_await check_alive(link);
    co_return;
  }
  constexpr std::uint64_t wide = 0x0102030405060708;
  const std::uint64_t added = must(co_await link.client.fetch_add(word, wide));
  const std::uint64_t missed = must(co_await link.client.compare_swap(word, 1, 2));
  const std::uint64_t swapped = must(co_await link.client.compare_swap(word, wide, 5));
  const std::uint64_t wrapped = must(co_await link.client.fetch_add(word, ~std::uint64_t{0}));
  CHECK(added == 0);
  CHECK(missed == wide);
  CHECK(swapped == wide);
  CHECK(wrapped == 5);
  CHECK(word_at(link.target, 8) == 4);
  CHECK((word_at(link.target, 0) | word_at(link.target, 16)) == 0);

  std::vector<task<result<std::uint64_t>>> adders;
  adders.reserve(300);
  for (int i = 0; i < 300; ++i) adders.push_back(as_task(link.client.fetch_add(word, 1)));
  const auto seen = co_await when_all(std::move(adders));
  for (std::size_t i = 0; i < seen.size(); ++i) CHECK(must(seen[i]) == 4 + i);
}

CONFORMANCE_CASE("a fenced WRITE carries what the READ before it brought") {
  connection link = co_await connected(512 * kib);
  fill(link.target.slice(0, 256 * kib).bytes(), 5);
  // The small one would be copied too early if it were inlined.
  for (const std::uint64_t size : {std::uint64_t{16}, 256 * kib}) {
    CAPTURE(size);
    const registered_slice relay = link.local.slice(0, size);
    std::memset(relay.bytes().data(), 0, size);
    auto [read, written] = co_await when_all(
        as_task(link.client.read(relay, link.remote.slice(0, size))),
        as_task(link.client.write(relay, link.remote.slice(256 * kib, size), send_flags::fence)));
    must(read);
    must(written);
    must(co_await link.client.flush(link.remote));
    CHECK(holds(link.target.slice(256 * kib, size).bytes(), 5));
  }
}

CONFORMANCE_CASE("a fenced READ works, or is unsupported") {
  connection link = co_await connected();
  fill(link.target.bytes(), 6);
  const outcome read = co_await link.client.read(link.local, link.remote, send_flags::fence);
  if (link.can().fenced_reads) {
    must(read);
    CHECK(holds(link.local.bytes(), 6));
  } else {
    must_fail(read, errc::unsupported);
  }
  co_await check_alive(link);
}

TEST_CASE("every status and opcode has a name of its own") {
  std::set<std::string_view> names;
  for (int status = 0; status <= IBV_WC_TM_RNDV_INCOMPLETE; ++status) {
    CHECK(names.insert(to_string(static_cast<completion_status>(status))).second);
  }
  for (const opcode kind :
       {opcode::write, opcode::write_with_immediate, opcode::send, opcode::send_with_immediate,
        opcode::send_with_invalidate, opcode::read, opcode::compare_swap, opcode::fetch_add,
        opcode::recv, opcode::recv_of_write}) {
    CHECK(names.insert(to_string(kind)).second);
  }
}

CONFORMANCE_CASE("a conditional expression chooses between a READ and a WRITE") {
  connection link = co_await connected(kib);
  for (const bool reads : {false, true}) {
    fill(link.local.bytes(), reads ? 2 : 1);
    auto chosen = reads ? link.client.read(link.local, link.remote)
                        : link.client.write(link.local, link.remote);
    must(co_await chosen);
  }
  CHECK(holds(link.target.bytes(), 1));
  CHECK(holds(link.local.bytes(), 1));
}

CONFORMANCE_CASE("an operation runs again each time it is awaited") {
  connection link = co_await connected(kib);
  auto write = link.client.write(link.local, link.remote);
  auto read = link.client.read(link.local, link.remote);
  for (std::size_t seed = 1; seed <= 2; ++seed) {
    fill(link.local.bytes(), seed);
    must(co_await write);
    std::ranges::fill(link.local.bytes(), std::byte{});
    const work_completion done = must(co_await read);
    CHECK(done.byte_length() == kib);
    CHECK(holds(link.local.bytes(), seed));
  }
  link.client.abort();
  must_fail(co_await read, errc::closed);
}

}  // namespace
}  // namespace adverb::test
