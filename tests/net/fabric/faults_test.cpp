#include "fabric.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("idle and busy channels with default options ride out a cut of five seconds") {
  const front_end management;
  const channel_options by_cm{.connection = {.source = must(socket_address::parse("10.77.0.2"))}};
  channel_listener with_cm = must(co_await channel::listen("rdma://10.77.0.1:0"));
  channel_listener direct = must(co_await channel::listen(front_end::address, on_devices("rxe0")));
  std::vector<channel_pair> links;
  for (int i = 0; i < 2; ++i) {
    links.push_back(co_await channels_to(with_cm, by_cm));
    links.push_back(co_await channels_to(direct, on_devices("rxe1")));
  }
  std::optional<cut_cable> cut{std::in_place};
  auto mend = [&cut]() -> task<> {
    must(co_await sleep_for(5s));
    cut.reset();
  };
  co_await when_all(mend(), check_alive(links[0]), check_alive(links[1]));
  for (channel_pair& link : links) {
    CHECK(link.client.transport() == transport::rdma);
    co_await check_alive(link);
  }
}

CONFORMANCE_CASE("a stopped READ whose request is lost is sent again within the grace period") {
  channel_listener server = must(co_await channel::listen("rdma://10.77.0.1:0"));
  const channel_options across{.connection = {.source = must(socket_address::parse("10.77.0.2"))}};
  channel_pair link = co_await channels_to(server, across);
  const region far = must(link.server.domain().allocate(8, any_access));
  const region near = must(link.client.domain().allocate(8, any_access));
  const remote_slice from = must(link.server.describe(far));
  std::optional<cut_cable> cut{std::in_place};
  auto mend = [&cut]() -> task<> {
    must(co_await sleep_for(100ms));
    cut.reset();
  };
  auto both =
      co_await when_all(stopped_after_posting(as_task(link.client.read(near, from))), mend());
  must(std::get<0>(both));
  co_await check_alive(link);
}

/// An interface at 10.78.3.1, whose RDMA device comes and goes.
struct removable_device {
  removable_device() {
    output_of("ip link add loose0 type dummy");
    output_of("ip address add 10.78.3.1/24 dev loose0");
    output_of("ip link set loose0 up");
  }
  removable_device(const removable_device&) = delete;
  ~removable_device() { output_of("ip link delete loose0"); }

  static void add(std::string_view type) {
    output_of(fmt::format("rdma link add loose type {} netdev loose0", type));
  }

  /// It returns only once every process has let go of the device.
  static task<> remove() {
    process deletion{"rdma link delete loose"};
    co_await check_succeeds(deletion);
  }
};

std::string last_message(const log_capture& log) {
  return log.entries.empty() ? "nothing" : log.entries.back().message();
}

task<> check_serves_again(std::string_view at, std::string_view type) {
  CAPTURE(at);
  CAPTURE(type);
  removable_device::add(type);
  const log_capture log;
  const channel_options patient{.retry_for = 30s, .connection = {.transports = {transport::rdma}}};
  channel_listener server = must(co_await channel::listen(at));
  auto use = [&]() -> task<> {
    for (int life = 0; life < 2; ++life) {
      if (life > 0) removable_device::add(type);
      result<channel> connected = co_await channel::connect(server.local_address(), patient);
      INFO("life ", life, ", and the last in the log: ", last_message(log));
      channel client = must(std::move(connected));
      CHECK(client.device().name() == "loose");
      co_await check_echoed(client);
      co_await removable_device::remove();
      must_fail(co_await client.receive(), {errc::device_failure, errc::disconnected});
    }
  };
  co_await while_serving(server.serve(echo_messages), use());
  CHECK(count_logged(log, "the device was removed; adverb listens again") >= 1);
}

CONFORMANCE_CASE("a server goes on once its device has come back") {
  const removable_device interface;
  co_await check_serves_again("rdma://10.78.3.1:0", "rxe");
  co_await check_serves_again("rdma://10.78.3.1:0", "siw");
  co_await check_serves_again("10.78.3.1:0", "rxe");
}

CONFORMANCE_CASE("a listener whose port was taken while its device was gone says so, and waits") {
  const removable_device interface;
  removable_device::add("siw");
  const log_capture log;
  channel_listener server = must(co_await channel::listen("rdma://10.78.3.1:7000"));
  auto use = [&]() -> task<> {
    co_await removable_device::remove();
    socket_listener holder =
        must(socket_listener::listen(must(socket_address::parse("10.78.3.1")).with_port(7000)));
    removable_device::add("siw");
    co_await eventually(
        [&log] { return !log.entries.empty() && log.entries.back() == errc::address_in_use; });
    // It tries several times meanwhile.
    const std::size_t entries = log.entries.size();
    must(co_await sleep_for(1s));
    CHECK(log.entries.size() == entries);

    holder.close();
    const channel_options patient{.retry_for = 30s};
    channel client = must(co_await channel::connect(server.local_address(), patient));
    co_await check_echoed(client);
    co_await removable_device::remove();
  };
  co_await while_serving(server.serve(echo_messages), use());
}

CONFORMANCE_CASE("removing a device ends a connection that has no rdma_cm id, and returns") {
  const removable_device interface;
  const front_end management;
  removable_device::add("rxe");
  listener server = must(co_await listen(front_end::address, {.devices = "loose"}));
  connection link = co_await connected_to(server, 8, {.devices = "loose"});
  co_await check_alive(link);
  co_await removable_device::remove();
  co_await check_ended(link.client);
  co_await check_ended(link.server);

  removable_device::add("rxe");
  connection again = co_await connected_to(server, 8, {.devices = "loose"});
  co_await check_alive(again);
  co_await removable_device::remove();
}

}  // namespace
}  // namespace adverb::test
