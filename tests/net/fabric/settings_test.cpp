#include "fabric.hpp"

namespace adverb::test {
namespace {

TASK_TEST_CASE("a malformed variable fails connecting and listening, and says what is wanted") {
  struct mistake {
    const char* name;
    const char* value;
    std::string_view remedy;
  };
  static constexpr std::array<mistake, 10> mistakes{
      {{"ADVERB_TRANSPORTS", "rdma,udp", "use rdma, shm and tcp"},
       {"ADVERB_TRANSPORTS", "rdma,", "use rdma, shm and tcp"},
       {"ADVERB_DEVICES", "mlx5_0:one", "DEVICE:PORT"},
       {"ADVERB_DEVICES", ":1", "DEVICE:PORT"},
       {"ADVERB_GID", "256", "from 0 to 255"},
       {"ADVERB_GID", "192.0.2.0/33", "subnet"},
       {"ADVERB_TYPE_OF_SERVICE", "-1", "from 0 to 255"},
       {"ADVERB_SERVICE_LEVEL", "16", "from 0 to 15"},
       {"ADVERB_PKEY", "0x10000", "from 1 to 65535"},
       {"ADVERB_CONNECT_DISABLE", "all", "direct and identity"}}};
  for (const mistake& each : mistakes) {
    const scoped_variable wrong{each.name, each.value};
    const error failure = error_of(co_await listen("127.0.0.1:0"), errc::invalid_argument);
    check_mentions(failure, fmt::format("{} is \"{}\"", each.name, each.value));
    check_mentions(failure, each.remedy);
    must_fail(co_await channel::connect("tcp://127.0.0.1:1"), errc::invalid_argument);
    must_fail(rdma_port::list(), errc::invalid_argument);
  }
}

TASK_TEST_CASE("a device that is not there fails an address that could have used it") {
  const queue_pair_options options{.devices = "no_such_device"};
  check_mentions(error_of(co_await listen("127.0.0.1:0", options), errc::invalid_argument),
                 "devices is \"no_such_device\"");
  must_fail(co_await connect("127.0.0.1:1", options), errc::invalid_argument);
  must(co_await listen("tcp://127.0.0.1:0", options));
}

TASK_TEST_CASE("a client takes only the transports that it is allowed") {
  channel_listener server = must(co_await channel::listen("127.0.0.1:0"));
  const scoped_variable only{"ADVERB_TRANSPORTS", " rdma , tcp "};
  const channel_pair by_variable = co_await channels_to(server, {});
  CHECK(by_variable.client.transport() == transport::tcp);
  CHECK(by_variable.client.passed_over().ends_with("shm: ADVERB_TRANSPORTS does not allow it"));
  must_fail(co_await channel::connect("shm://any"), errc::invalid_argument);

  const channel_options shm{.connection = {.transports = {transport::shm}}};
  const channel_pair by_option = co_await channels_to(server, shm);
  CHECK(by_option.client.transport() == transport::shm);
}

TASK_TEST_CASE("a client that requires RDMA fails where there is none, and says why") {
  const listener server = must(co_await listen("127.0.0.1:0"));
  const queue_pair_options required{.transports = {transport::rdma}};
  const error failure =
      error_of(co_await connect(server.local_address(), required), errc::no_device);
  check_mentions(failure, "rdma: the listener is on loopback");
  check_mentions(failure, "tcp: the option transports does not allow it");
  must_fail(co_await listen("127.0.0.1:0", required), errc::no_device);
}

TASK_TEST_CASE("a listener serves only the transports that it is allowed") {
  const channel_options shm{.connection = {.transports = {transport::shm}}};
  channel_listener server = must(co_await channel::listen("127.0.0.1:0", shm));
  const std::string demand = "tcp://" + server.local_address();
  check_mentions(error_of(co_await channel::connect(demand), errc::refused), "do not allow");
  const channel_options tcp{.connection = {.transports = {transport::tcp}}};
  check_mentions(error_of(co_await channel::connect(server.local_address(), tcp), errc::no_device),
                 "tcp: the listener's settings do not allow it");
  channel_pair link = co_await channels_to(server, {});
  co_await check_alive(link);
}

TASK_TEST_CASE("the built-in device has no place in the host, and no queue pairs by address") {
  const device builtin = device::builtin();
  CHECK(builtin.pci_address().empty());
  CHECK_FALSE(builtin.numa_node().has_value());
  CHECK(builtin.nearby_cpus().empty());
  must_fail(co_await queue_pair::create(builtin), errc::unsupported);
  connection link = co_await connected();
  must_fail(link.client.address(), errc::invalid_state);
  must_fail(co_await link.client.connect({}), errc::invalid_state);
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
