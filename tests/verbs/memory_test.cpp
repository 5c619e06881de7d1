#include <thread>

#include "support/connection.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("the device list ends with the built-in device, and holds the one under test") {
  const connection link = co_await connected();
  const std::vector<device> devices = must(device::list());
  CHECK(devices.back() == device::builtin());
  CHECK(devices.back().kind() == device_kind::builtin);
  CHECK(std::ranges::count(devices, link.client.device()) == 1);

  const device& used = link.client.device();
  CHECK((used == device::builtin()) != address_under_test().starts_with("rdma://"));
  CHECK_FALSE(used.name().empty());
  CHECK(used.native_handle() == link.client.native_handle()->context);
  // With a thread domain, a queue pair has a parent domain that stands for the same one.
  CHECK(link.client.domain().native_handle(used)->handle ==
        link.client.native_handle()->pd->handle);
  CHECK(link.can().acknowledged_sends == (used.kind() != device_kind::iwarp));
  CHECK(link.can().reads_need_remote_write == (used.kind() == device_kind::iwarp));
}

PLAIN_CONFORMANCE_CASE("a region is registered with each device of its domain, with no reactor") {
  const protection_domain domain = must(protection_domain::create());
  const region memory = must(domain.allocate(5000));
  CHECK(std::ranges::equal(domain.devices(), must(device::list())));
  CHECK(memory.size() == 5000);
  CHECK(memory.slice(0, 0).address() % 4096 == 0);
  CHECK(is_zero(memory.bytes()));
  for (const device& each : domain.devices()) {
    const ibv_mr* const native = memory.native_handle(each);
    REQUIRE(native != nullptr);
    CHECK(native->addr == memory.bytes().data());
    CHECK(native->length == 5000);
    CHECK(native->pd == domain.native_handle(each));
  }
}

PLAIN_CONFORMANCE_CASE("a domain or region that makes no sense is refused") {
  const std::vector<device> twice(2, device::builtin());
  must_fail(protection_domain::create(twice), errc::invalid_argument);
  must_fail(protection_domain::create(std::span{twice}.first(0)), errc::invalid_argument);
  const protection_domain domain = must(protection_domain::create());
  must_fail(domain.allocate(0), errc::invalid_argument);
  must_fail(domain.register_memory({}), errc::invalid_argument);
  must_fail(domain.allocate(std::uint64_t{1} << 62U), errc::out_of_resources);
  must_fail(domain.allocate(~std::uint64_t{0}), errc::out_of_resources);
}

CONFORMANCE_CASE("the caller's own memory can be registered, at any alignment") {
  connection link = co_await connected();
  std::vector<std::byte> own(10'001);
  const std::span<std::byte> odd = std::span{own}.subspan(1);
  const region registered = must(link.client.domain().register_memory(odd, access::read_target));
  fill(link.target.bytes(), 1);
  must(co_await link.client.read(registered, link.remote.slice(0, odd.size())));
  CHECK(holds(odd, 1));
  CHECK(own[0] == std::byte{});
}

CONFORMANCE_CASE("only memory of its domain that allows remote access can be described") {
  const connection link = co_await connected();
  const region hidden = must(link.server.domain().allocate(8));
  must_fail(link.server.describe(hidden), errc::local_access);
  must_fail(link.client.describe(link.local), errc::local_access);
  must_fail(link.client.describe(link.target), errc::local_access);

  const remote_slice part = must(link.server.describe(link.target.slice(10, 20)));
  CHECK(part == link.remote.slice(10, 20));
  CHECK(part.address() == link.target.slice(10, 20).address());
  CHECK(part.key() == link.target.native_handle(link.server.device())->rkey);
}

CONFORMANCE_CASE("by default, one peer's key is of no use to another") {
  const std::string at = address_under_test();
  listener server = must(co_await listen(at, usual_options()));
  connection owner = co_await connected_to(server);
  connection other = co_await connected_to(server);
  CHECK(owner.server.domain() != other.server.domain());
  fill(owner.target.bytes(), 1);
  must_fail(co_await other.client.read(other.local, owner.remote),
            {errc::remote_access, errc::disconnected});
  CHECK(is_zero(other.local.bytes()));
  co_await check_alive(owner);
}

CONFORMANCE_CASE("in a shared domain, a key works on every connection") {
  const protection_domain shared = must(protection_domain::create());
  queue_pair_options options = usual_options();
  options.domain = &shared;
  const connection first = co_await connected(kib, options);
  connection second = co_await connected(kib, options);
  CHECK(second.server.domain() == shared);
  fill(first.target.bytes(), 2);
  must(co_await second.client.read(first.local, first.remote));
  CHECK(holds(first.local.bytes(), 2));
}

PLAIN_CONFORMANCE_CASE("one region serves two devices and two reactors at once") {
  const protection_domain shared = must(protection_domain::create());
  const region arena = must(shared.allocate(16 * kib, any_access));
  auto copy_within = [&](std::string at, queue_pair_options options, std::uint64_t base) -> task<> {
    options.domain = &shared;
    listener server = must(co_await listen(at, options));
    connection link = co_await connected_to(server, 8, options);
    const remote_slice from = must(link.server.describe(arena.slice(base, 4 * kib)));
    const registered_slice into = arena.slice(base + (4 * kib), 4 * kib);
    for (std::size_t round = 0; round < 20; ++round) {
      // Regions come and go on each thread while the other's device looks keys up.
      const region passing = must(shared.allocate(8, any_access));
      fill(arena.slice(base, 4 * kib).bytes(), base + round);
      must(co_await link.client.read(into, from));
      CHECK(holds(into.bytes(), base + round));
    }
  };
  const std::jthread other{
      [&] { run([&] { return copy_within("tcp://127.0.0.1:0", {.rnr_retry = 0}, 0); }); }};
  run([&] { return copy_within(address_under_test(), usual_options(), 8 * kib); });
}

TEST_CASE("a local slice cut outside its memory is a broken precondition") {
  std::array<std::byte, 8> bytes{};
  const registered_slice whole = detail::unregistered(bytes);
  CHECK(whole.slice(8, 0).size() == 0);
  check_aborts("must lie within", [&] { static_cast<void>(whole.slice(1, 8)); });
  check_aborts("must lie within", [&] { static_cast<void>(whole.slice(2, ~std::uint64_t{0})); });
}

TEST_CASE("a remote slice has a fixed wire form") {
  const remote_slice slice{0x0807060504030201, 0x100f0e0d0c0b0a09, 0x14131211};
  const auto wire = slice.encode();
  REQUIRE(wire.size() == 20);
  for (std::size_t i = 0; i < wire.size(); ++i)
    CHECK(std::to_integer<std::size_t>(wire[i]) == i + 1);
  CHECK(must(remote_slice::decode(wire)) == slice);
  check_mentions(error_of(remote_slice::decode(std::span{wire}.first(19)), errc::length_mismatch),
                 "19 bytes, not 20");
  must_fail(remote_slice::decode(pattern(21, 0)), errc::length_mismatch);
}

TEST_CASE("bad bounds make an invalid remote slice, which stays so when cut or sent") {
  constexpr std::uint64_t most = ~std::uint64_t{0};
  const remote_slice whole{1000, 100, 7};
  CHECK(whole.slice(10, 90) == remote_slice{1010, 90, 7});
  CHECK(whole.slice(100, 0).valid());
  for (const remote_slice bad : {whole.slice(10, 91), whole.slice(101, 0), whole.slice(2, most),
                                 whole.slice(most, 2), remote_slice{most - 1, 2, 7}}) {
    CHECK_FALSE(bad.valid());
    CHECK(bad.size() == 0);
    CHECK_FALSE(bad.slice(0, 0).valid());
    must_fail(remote_slice::decode(bad.encode()), errc::out_of_range);
  }
}

}  // namespace
}  // namespace adverb::test
