// Memory that the CPU can't touch. Any touch here is a crash.

#include "fake_gpu.hpp"
#include "net/hand_played.hpp"
#include "net/rpc/calling.hpp"
#include "net/rpc/exchange.hpp"
#include "shim/nic_shim.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

constexpr std::array gpu_sizes{std::uint64_t{1}, std::uint64_t{96}, 4 * kib, (256 * kib) + 10};
constexpr std::uint64_t gpu_bytes = 260 * kib;

/// Moves each size out of `gpu` and back in, by every form of one-sided operation.
task<> check_one_sided(connection& link, const region& gpu, std::span<std::byte> contents) {
  for (const std::uint64_t size : gpu_sizes) {
    CAPTURE(size);
    const registered_slice near = gpu.slice(8, size);
    const remote_slice far = link.remote.slice(0, size);
    const std::span<std::byte> here = contents.subspan(8, size);
    const std::span<std::byte> there = link.target.bytes().first(size);
    const std::array parts{transfer{near, far}};
    const std::array list{near.slice(0, size / 2), near.slice(size / 2, size - (size / 2))};
    send_request prepared = link.client.prepare_write(near, far);
    for (std::size_t form = 0; form < 4; ++form) {
      fill(here, size + form);
      if (form == 0) must(co_await link.client.write(near, far));
      if (form == 1) must(co_await link.client.write(list, far));
      if (form == 2) must(co_await link.client.write(parts));
      if (form == 3) must(co_await prepared.execute());
      CHECK(holds(there, size + form));
    }
    fill(there, 1);
    must(co_await link.client.read(near, far));
    CHECK(holds(here, 1));
    fill(there, 2);
    must(co_await link.server.write(link.target.slice(0, size), must(link.client.describe(near))));
    CHECK(holds(here, 2));
  }
}

task<> check_handler_reaches(const std::function<region(const protection_domain&)>& make,
                             std::span<std::byte> contents) {
  rpc_server methods;
  methods.handle("copy", [](rpc_context& call, message) -> reply_task {
    const region through =
        must(call.channel().domain().allocate(call.grant(0).size(), access::read_target));
    must(co_await call.channel().read(through, call.grant(0)));
    must(co_await call.channel().write(through, call.grant(1)));
    co_return message{};
  });
  auto use = [&](rpc_client& client) -> task<> {
    const region gpu = make(client.channel().domain());
    fill(contents.subspan(5000, 50), 7);
    const std::array<lent_memory, 2> lent{
        {{gpu.slice(5000, 50)}, {gpu.slice(9000, 50), access::remote_write}}};
    must(co_await client.call("copy", {}, {.grants = lent}));
    CHECK(holds(contents.subspan(9000, 50), 7));
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("one-sided operations of any size leave a device pointer to the device") {
  const shim::scoped_settings nic{{.scatter_to_cqe = true}};
  queue_pair_options options = usual_options();
  // So that a bulk transfer has a short tail.
  options.bulk_piece_bytes = 64 * kib;
  connection link = co_await connected(gpu_bytes, options);
  const fake_gpu memory{gpu_bytes};
  const region gpu = memory.register_in(link.client.domain());
  co_await check_one_sided(link, gpu, memory.contents());

  receive_request receive = co_await posted_receive(link.server, link.target);
  fill(memory.contents().first(20), 3);
  must(co_await link.client.send(gpu.slice(0, 20)));
  must(co_await receive.completion());
  CHECK(holds(link.target.bytes().first(20), 3));
}

CONFORMANCE_CASE("a dma-buf is reached by its own addresses, and can be lent") {
  const shim::scoped_settings nic{{.dma_buf = true}};
  for (const std::uint64_t address : {std::uint64_t{0}, std::uint64_t{7} << 40U}) {
    const fake_gpu memory{(8 * kib) + gpu_bytes};
    const std::span<std::byte> contents = memory.contents().subspan(8 * kib);
    const std::function make = [&](const protection_domain& domain) {
      const file_descriptor passing{::dup(memory.descriptor())};
      return must(domain.register_source(
          memory_source::dma_buf(passing.get(), 8 * kib, gpu_bytes, address), any_access));
    };
    const shim::call_log log;
    connection link = co_await connected(gpu_bytes);
    const region gpu = make(link.client.domain());
    CHECK(gpu.slice(0, 0).address() == address);
    co_await check_one_sided(link, gpu, contents);
    co_await check_handler_reaches(make, contents);
    for (const shim::call& each : log.calls(shim::verb::register_memory)) {
      if (each.dma_buf) CHECK((each.access & IBV_ACCESS_MW_BIND) == 0);
    }
  }
}

CONFORMANCE_CASE("a device that takes no dma-buf says so") {
  const connection link = co_await connected();
  const fake_gpu memory{4 * kib};
  const memory_source source = memory_source::dma_buf(memory.descriptor(), 0, 4 * kib, 0);
  check_mentions(error_of(link.client.domain().register_source(source), errc::unsupported),
                 "device_pointer");
}

CONFORMANCE_CASE("a borrowed region need not go by virtual address") {
  constexpr std::uint64_t iova = std::uint64_t{3} << 40U;
  const memory_source source = memory_source::device_pointer(std::bit_cast<void*>(iova), gpu_bytes);
  const fake_gpu memory{gpu_bytes};
  std::vector<ibv_mr*> natives;
  const auto register_as_host = [&](const protection_domain& domain) -> ibv_mr& {
    constexpr unsigned rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_MW_BIND;
    natives.push_back(ibv_reg_mr_iova2(domain.native_handle(domain.devices().front()),
                                       memory.contents().data(), gpu_bytes, iova, rights));
    REQUIRE(natives.back() != nullptr);
    return *natives.back();
  };
  std::vector<protection_domain> outlive_natives;
  const std::function borrow = [&](const protection_domain& domain) {
    outlive_natives.push_back(domain);
    return must(
        domain.borrow_source(register_as_host(domain), source, any_access | access::window_bind));
  };
  connection link = co_await connected(gpu_bytes);
  {
    const region gpu = borrow(link.client.domain());
    co_await check_one_sided(link, gpu, memory.contents());
  }
  co_await check_handler_reaches(borrow, memory.contents());

  channel_pair channels = co_await connected_channels();
  {
    const protection_domain& domain = channels.client.domain();
    const region unbindable = must(domain.borrow_source(register_as_host(domain), source));
    check_mentions(error_of(co_await channels.client.expose_async(unbindable), errc::unsupported),
                   "window_bind");
  }
  for (ibv_mr* const each : natives) CHECK(ibv_dereg_mr(each) == 0);
}

CONFORMANCE_CASE("a call lends a device pointer") {
  const fake_gpu memory{gpu_bytes};
  const std::function make = [&](const protection_domain& domain) {
    return memory.register_in(domain, access::local);
  };
  co_await check_handler_reaches(make, memory.contents());
}

/// A channel with such memory at both ends.
struct gpu_channels {
  explicit gpu_channels(channel_pair connected) : link(std::move(connected)) {}

  channel_pair link;
  fake_gpu source{gpu_bytes};
  fake_gpu target{gpu_bytes};
  region from = source.register_in(link.client.domain());
  region into = target.register_in(link.server.domain());
};

CONFORMANCE_CASE("a message of any size goes from one device pointer to another") {
  for (const char* const features : {"lane", "elastic,interleaving,progress"}) {
    const without_features plain{features};
    channel_pair link = co_await connected_channels();
    gpu_channels at{std::move(link)};
    for (const std::uint64_t size : {std::uint64_t{0}, std::uint64_t{1}, 4 * kib, gpu_bytes}) {
      fill(at.source.contents().first(size), size);
      auto both = co_await when_all(at.link.client.send(at.from.slice(0, size)),
                                    at.link.server.receive(at.into));
      must(std::get<0>(both));
      CHECK(must(std::get<1>(both)) == size);
      CHECK(holds(at.target.contents().first(size), size));
    }
  }
}

CONFORMANCE_CASE("a device pointer is offered on a far link too") {
  channel_pair link = co_await connected_channels();
  gpu_channels at{std::move(link)};
  const region host = must(at.link.client.domain().allocate(gpu_bytes, access::remote_read));
  const region room = must(at.link.server.domain().allocate(gpu_bytes, access::read_target));
  const impaired_links far{"delay 5ms"};
  const rare_state_counts states;
  for (std::size_t sent = 0; states.of("offer READ") == sent; ++sent) {
    REQUIRE(sent < 50);
    auto both = co_await when_all(at.link.client.send(host), at.link.server.receive(room));
    must(std::get<1>(both));
  }
  fill(at.source.contents(), 1);
  auto both = co_await when_all(at.link.client.send(at.from), at.link.server.receive(at.into));
  must(std::get<0>(both));
  CHECK(holds(at.target.contents(), 1));
}

CONFORMANCE_CASE("a send that the peer does not READ fails, and the peer gets none of it") {
  channel_pair link = co_await connected_channels();
  gpu_channels at{std::move(link)};
  auto send_both = [&]() -> task<> {
    check_mentions(error_of(co_await at.link.client.send(at.from.slice(0, 50)), errc::local_access),
                   "did not READ");
    co_await send_pattern(at.link.client, 60, 2);
  };
  co_await when_all(send_both(), expect_pattern(at.link.server, 60, 2));

  const fake_gpu other{4 * kib};
  const region closed = other.register_in(at.link.client.domain(), access::local);
  check_mentions(error_of(co_await at.link.client.send(closed), errc::local_access), "remote_read");
  check_mentions(error_of(co_await at.link.client.receive(closed), errc::local_access),
                 "read_target");
  co_await check_alive(at.link);
}

CONFORMANCE_CASE("a message that comes in packets fails such a receive, and stays for the next") {
  channel_pair link = co_await connected_channels();
  gpu_channels at{std::move(link)};
  for (const std::uint64_t size : gpu_sizes) {
    auto receive = [&]() -> task<> {
      for (int tries = 0; tries < 2; ++tries) {
        check_mentions(error_of(co_await at.link.server.receive(at.into), errc::local_access),
                       "came in packets");
      }
      co_await expect_pattern(at.link.server, size, size);
    };
    co_await when_all(receive(), send_pattern(at.link.client, size, size));
  }
}

CONFORMANCE_CASE("a receive that is stopped after its READ gives the message") {
  channel_pair link = co_await connected_channels();
  gpu_channels at{std::move(link)};
  co_await check_alive(at.link);
  const rare_state_counts states;
  // The stop comes in the turn in which the READ completes, before the sender can confirm.
  auto until_read = [&]() -> task<> {
    const std::uint64_t before = at.link.server.counters().operations;
    while (at.link.server.counters().operations < before + 2 || states.of("offer READ") == 0)
      co_await yield();
  };
  fill(at.source.contents().first(100), 1);
  auto both = co_await when_all(at.link.client.send(at.from.slice(0, 100)),
                                when_any(at.link.server.receive(at.into), until_read()));
  must(std::get<0>(both));
  CHECK(states.of("stopped receive awaits confirmation") == 1);
  CHECK(must(std::get<0>(std::get<1>(both).results)) == 100);
  CHECK(holds(at.target.contents().first(100), 1));
  co_await check_alive(at.link);
}

CONFORMANCE_CASE("a message that begins in place of a confirmation is for the next receive") {
  channel_listener server = co_await listening_for_channels();
  hand_played peer = co_await hand_played::connect_to(server);
  const fake_gpu gpu{4 * kib};
  const region into = gpu.register_in(peer.under_test.domain());
  const region offered = must(peer.qp.domain().allocate(8, access::remote_read));
  const rare_state_counts states;
  auto offer = [&]() -> task<> {
    const std::string slice = to_hex(must(peer.qp.describe(offered)).encode());
    co_await peer.send("04000000 08000002 0800000000000000" + slice);
    must(co_await peer.receives.front().completion());
  };
  auto begin_another = [&]() -> task<> {
    co_await eventually([&] { return states.of("stopped receive awaits confirmation") == 1; });
    co_await peer.send("00000000 08000002 0300000000000000");
  };
  auto both = co_await when_all(when_any(peer.under_test.receive(into), offer()), begin_another());
  must_fail(std::get<0>(std::get<0>(both).results), errc::cancelled);
  co_await peer.send("00000000 03000003 616263");
  const message next = must(co_await peer.under_test.receive());
  CHECK(next.text() == "abc");
}

CONFORMANCE_CASE("a rendezvous moves device pointers, as slices or as spans") {
  const protection_domain shared = must(protection_domain::create());
  channel_options options = usual_channel_options();
  options.connection.domain = &shared;
  rendezvous table;
  channel_listener server = co_await listening_for_channels(options);
  auto use = [&]() -> task<> {
    const rendezvous_options consuming{.channel = usual_channel_options()};
    rendezvous_client consumer =
        must(co_await rendezvous_client::connect(server.local_address(), consuming));
    const fake_gpu source{gpu_bytes};
    const fake_gpu target{gpu_bytes};
    const region from = source.register_in(shared, access::local);
    const region into = target.register_in(consumer.channel().domain(), access::read_target);
    for (const std::uint64_t size : gpu_sizes) {
      const registered_slice given = from.slice(0, size);
      const registered_slice wanted = into.slice(0, size);
      fill(source.contents().first(size), 1);
      auto slices = co_await when_all(table.provide("a", given), consumer.recv_buf("a", wanted));
      must(std::get<0>(slices));
      CHECK(holds(target.contents().first(size), 1));
      fill(source.contents().first(size), 2);
      auto spans = co_await when_all(table.provide("b", given.bytes()),
                                     consumer.recv_buf("b", wanted.bytes()));
      must(std::get<0>(spans));
      CHECK(holds(target.contents().first(size), 2));
    }
  };
  co_await while_serving(server.serve(table), use());
}

}  // namespace
}  // namespace adverb::test
