#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "support/channel_pair.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

// These harm the VM's cable and devices under a channel's traffic.

/// What the kernel says that processes have on any RDMA device. No other one runs here, and the
/// kernel names the thread that made an object, which may be one of the library's.
std::string our_resources() {
  std::string ours;
  for (const std::string_view kind : {"qp", "cm_id", "mr", "pd", "cq", "srq"}) {
    const std::string listed = output_of(fmt::format("rdma resource show {}", kind));
    if (listed.find(" pid ") != std::string::npos) ours += listed;
  }
  return ours;
}

/// librdmacm has a protection domain of its own on each device, and frees it only if the device's
/// last user to go is an id.
void be_the_last_user_of(const char* device_address) {
  sockaddr_in local{.sin_family = AF_INET, .sin_addr = {::inet_addr(device_address)}};
  rdma_cm_id* id = nullptr;
  REQUIRE(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0);
  CHECK(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&local)) == 0);
  rdma_destroy_id(id);
}

task<> check_leaves_nothing(task<> use) {
  co_await use;
  // A channel closes in the background, and other threads then free what it had.
  co_await eventually([] { return reactor_counters::current().connections == 0; });
  const time_point deadline = now() + 10s;
  co_await eventually([deadline] {
    for (const char* const each : {"10.77.0.1", "10.77.0.2", "10.78.0.1"})
      be_the_last_user_of(each);
    return our_resources().empty() || now() > deadline;
  });
  CHECK(our_resources() == "");
}

task<> send_over_a_lossy_cable() {
  channel_options options = usual_channel_options();
  options.connection.ack_timeout = 30ms;
  channel_pair link = co_await connected_channels(options);
  CHECK(our_resources() != "");
  const impaired_links lossy{"loss 1%"};
  const auto size_of = [](std::size_t number) { return number * number % (40 * kib); };
  auto stream = [&](channel& end, bool sends) -> task<> {
    for (std::size_t i = 0; i < scaled(1000, 5000); ++i) {
      task<> next = sends ? send_pattern(end, size_of(i), i) : expect_pattern(end, size_of(i), i);
      co_await next;
    }
  };
  co_await when_all(stream(link.client, true), stream(link.server, false),
                    stream(link.server, true), stream(link.client, false));
  CHECK(output_of("tc -s qdisc show dev roce0").find("dropped 0,") == std::string::npos);
}

CONFORMANCE_CASE("messages arrive intact across a cable that loses one packet in a hundred") {
  co_await check_leaves_nothing(send_over_a_lossy_cable());
}

/// Sends and receives until the channel fails, and says when and why it did.
task<std::pair<time_point, error>> chatter(channel& end) {
  const std::vector<std::byte> words = pattern(20 * kib, 1);
  for (;;) {
    auto both = when_all(end.send(words), end.receive());
    const auto [sent, heard] = co_await both;
    if (!heard) co_return std::pair{now(), heard.error()};
    CHECK(same(heard->bytes(), words));
  }
}

task<> cut_and_mend() {
  channel_options options = usual_channel_options();
  options.liveness_limit = 1s;
  channel_listener server = co_await listening_for_channels(options);
  channel_pair link = co_await channels_to(server, options);
  std::optional<impaired_links> cut;
  auto cut_soon = [&]() -> task<time_point> {
    must(co_await sleep_for(200ms));
    cut.emplace("loss 100%");
    co_return now();
  };
  auto all = when_all(chatter(link.client), chatter(link.server), cut_soon());
  const auto [near, far, moment] = co_await all;
  for (const auto& [when, why] : {near, far}) {
    // The reason is what shows that the limit did it. The time has room for emulation.
    check_mentions(why, "silent for 1000 ms");
    CHECK(when - moment < 5s);
  }

  cut.reset();
  channel_pair again = co_await channels_to(server, options);
  co_await check_alive(again);
}

CONFORMANCE_CASE("with the cable cut both ends fail, and they reconnect once it is back") {
  co_await check_leaves_nothing(cut_and_mend());
}

CONFORMANCE_CASE("a listing of devices that fails is not taken for their removal") {
  channel_pair link = co_await connected_channels();
  {
    const descriptor_limit none{0};
    static_cast<void>(device::list());
  }
  CHECK(link.client.device().native_handle() != nullptr);
  co_await check_alive(link);
}

task<> delete_under_traffic(std::string type) {
  output_of(fmt::format("rdma link add doomed type {} netdev doomed0", type));
  const protection_domain everywhere = must(protection_domain::create());
  const region arena = must(everywhere.allocate(kib, any_access));
  const channel_options options{.connection = {.domain = &everywhere}};
  channel_listener server = must(co_await channel::listen("rdma://10.78.1.1:0", options));
  channel_pair link = co_await channels_to(server, options);
  CHECK(link.client.device().name() == "doomed");
  channel_listener elsewhere = co_await listening_for_channels();
  channel_pair bystander = co_await channels_to(elsewhere);

  auto remove = []() -> task<> {
    must(co_await sleep_for(200ms));
    process deletion{"rdma link delete doomed"};
    co_await check_succeeds(deletion);
  };
  // Every handle is still there while the deletion returns.
  auto all = when_all(chatter(link.client), chatter(link.server), server.accept(), remove());
  const auto [near, far, accepted, removed] = co_await all;
  must_fail(result<void>{near.second}, {errc::device_failure, errc::disconnected});
  must_fail(result<void>{far.second}, {errc::device_failure, errc::disconnected});
  must_fail(accepted, errc::device_failure);
  CHECK(link.client.device().native_handle() == nullptr);
  CHECK(arena.native_handle(link.client.device()) == nullptr);

  co_await check_alive(bystander);
  const region later = must(everywhere.allocate(kib, any_access));
  CHECK(later.native_handle(bystander.client.device()) != nullptr);
}

CONFORMANCE_CASE("deleting a device under traffic fails its operations, and returns") {
  for (const std::string_view step : {"link add doomed0 type dummy",
                                      "addr add 10.78.1.1/24 dev doomed0", "link set doomed0 up"}) {
    output_of(fmt::format("ip {}", step));
  }
  co_await check_leaves_nothing(delete_under_traffic("rxe"));
  co_await check_leaves_nothing(delete_under_traffic("siw"));
  output_of("ip link delete doomed0");
}

}  // namespace
}  // namespace adverb::test
