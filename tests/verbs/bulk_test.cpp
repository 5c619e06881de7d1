#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

queue_pair_options in_pieces_of(std::uint32_t bytes) {
  queue_pair_options options = with_depth(16);
  options.bulk_piece_bytes = bytes;
  return options;
}

/// Parts of the given sizes, end to end in both memories.
std::vector<transfer> parts_of(const connection& link, const std::vector<std::uint64_t>& sizes) {
  std::vector<transfer> parts;
  std::uint64_t offset = 0;
  for (const std::uint64_t size : sizes) {
    parts.push_back({link.local.slice(offset, size), link.remote.slice(offset, size)});
    offset += size;
  }
  return parts;
}

CONFORMANCE_CASE("a bulk transfer moves parts of any number and size, in bounded windows") {
  std::vector<std::uint64_t> sizes(100, 7);
  for (const unsigned size : {0U, 999U, 1000U, 1001U, 0U, 100'000U, 0U}) sizes.push_back(size);
  connection link = co_await connected(700 + 103'000, in_pieces_of(1000));
  const std::vector<transfer> parts = parts_of(link, sizes);
  const device_tap tap{link.client};

  fill(link.local.bytes(), 1);
  must(co_await link.client.write(parts));
  CHECK(tap.posted_count() == 100 + 4 + 100);
  must(co_await link.client.flush(link.remote));
  CHECK(holds(link.target.bytes(), 1));

  fill(link.target.bytes(), 2);
  must(co_await link.client.read(parts));
  CHECK(holds(link.local.bytes(), 2));
  CHECK(tap.refused_posts == 0);
  for (const auto& chain : tap.chains) CHECK(chain.size() <= link.client.limits().send_depth);
}

CONFORMANCE_CASE("a bulk transfer of nothing succeeds, and posts nothing") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  const std::vector<transfer> none;
  const std::vector<transfer> empty(3);
  must(co_await link.client.write(none));
  must(co_await link.client.read(empty));
  CHECK(tap.chains.empty());
}

CONFORMANCE_CASE("a bulk transfer checks every part before it moves any") {
  connection link = co_await connected();
  const region not_a_target = must(link.client.domain().allocate(8));
  const device_tap tap{link.client};
  std::vector<transfer> parts(2, {link.local.slice(0, 8), link.remote.slice(0, 8)});

  parts[1].remote = link.remote.slice(0, 9);
  const error failure = error_of(co_await link.client.write(parts), errc::length_mismatch);
  const auto progress = attached<transfer_progress>(failure);
  CHECK(progress.parts == 0);
  CHECK(progress.bytes == 0);
  CHECK_FALSE(progress.failed.has_value());

  parts[1].remote = link.remote.slice(link.remote.size(), 8);
  must_fail(co_await link.client.write(parts), errc::out_of_range);
  parts[1] = {link.target.slice(0, 8), parts[0].remote};
  must_fail(co_await link.client.write(parts), errc::local_access);
  parts[1].local = not_a_target;
  must_fail(co_await link.client.read(parts), errc::local_access);
  CHECK(tap.chains.empty());
  co_await check_alive(link);
}

CONFORMANCE_CASE("a bulk transfer that fails reports the prefix that completed") {
  connection link = co_await connected(64 * kib, in_pieces_of(1000));
  fill(link.target.bytes(), 3);
  const std::vector<std::uint64_t> sizes{40'000, 500, 5000, 500};
  std::vector<transfer> parts = parts_of(link, sizes);
  // The third part leaves the peer's region after two and a half pieces.
  parts[2].remote = {link.remote.address() + link.remote.size() - 2500, 5000, link.remote.key()};

  const error failure =
      error_of(co_await link.client.read(parts), {errc::remote_access, errc::disconnected});
  const auto progress = attached<transfer_progress>(failure);
  CHECK(progress.bytes <= 42'500);
  CHECK(progress.parts == (progress.bytes >= 40'000 ? 1 : 0) + (progress.bytes >= 40'500 ? 1 : 0));
  CHECK(holds(link.local.bytes().first(std::min<std::uint64_t>(progress.bytes, 40'500)), 3));
  REQUIRE(progress.failed.has_value());
  CHECK(progress.failed->opcode() == opcode::read);
  CHECK(progress.failed->status() != completion_status::success);
  // A peer that ends the connection may drop the answers that it still owed, at most a window.
  CHECK(progress.bytes >= 42'500 - (link.client.limits().send_depth * 1000));
}

CONFORMANCE_CASE("a stopped bulk transfer posts no more, and leaves the connection alone") {
  connection link = co_await connected(mib, in_pieces_of(kib));
  fill(link.local.bytes(), 4);
  const std::vector<transfer> parts(1, {link.local, link.remote});
  device_tap tap{link.client};
  tap.hold_completions();
  auto until_posted = [&]() -> task<> {
    co_await eventually([&] { return tap.held() > 0; });
    tap.release_all();
  };
  auto race = co_await when_any(link.client.write(parts), until_posted());

  const error failure = error_of(std::get<0>(race.results), errc::cancelled);
  const auto progress = attached<transfer_progress>(failure);
  CHECK(progress.parts == 0);
  CHECK(progress.bytes == tap.posted_count() * kib);
  CHECK(tap.posted_count() <= link.client.limits().send_depth);
  must(co_await link.client.flush(link.remote));
  CHECK(holds(link.target.bytes().first(progress.bytes), 4));
  CHECK(is_zero(link.target.bytes().subspan(progress.bytes)));
}

CONFORMANCE_CASE("a bulk transfer takes turns with other callers") {
  connection link = co_await connected(256 * kib, in_pieces_of(kib));
  const std::vector<transfer> parts(1, {link.local, link.remote});
  const device_tap tap{link.client};
  auto [bulk, single] = co_await when_all(link.client.write(parts), link.client.flush(link.remote));
  must(bulk);
  must(single);
  std::size_t before_the_read = 0;
  for (const auto& chain : tap.chains) {
    const auto found = std::ranges::find(chain, IBV_WR_RDMA_READ, &device_tap::posted::opcode);
    before_the_read += static_cast<std::size_t>(found - chain.begin());
    if (found != chain.end()) break;
  }
  CHECK(before_the_read <= link.client.limits().send_depth);
}

}  // namespace
}  // namespace adverb::test
