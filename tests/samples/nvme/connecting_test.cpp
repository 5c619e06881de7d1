#include "support/hex.hpp"
#include "test_host.hpp"

namespace adverb::test {
namespace {

constexpr std::string_view discovery_service = "nqn.2014-08.org.nvmexpress.discovery";

task<> check_connect(host_queue& queue, login as, std::uint16_t status, std::uint64_t value,
                     std::source_location where = std::source_location::current()) {
  const raw_completion done = co_await queue.connect(as);
  INFO("at line ", where.line());
  CHECK(done.status == status);
  CHECK(done.value == value);
}

void check_rejected(const error& failure, std::string_view hex) {
  CHECK(to_hex(attached<rejection>(failure).private_data).substr(0, 8) == hex);
}

CONFORMANCE_CASE("a request for no queue, or one too many, is rejected with its reason") {
  test_target target{{.max_queues = 2}};
  auto use = [&](std::string address) -> task<> {
    check_rejected(error_of(co_await host_queue::open(address, 1, 129), errc::rejected),
                   "00000400");
    const queue_pair_options options = usual_options();
    const bytes other_format = from_hex("0100 0000 2000 1f00", 32);
    check_rejected(error_of(co_await connect(address, options, other_format), errc::rejected),
                   "00000200");
    const host_session host = co_await host_session::open(address);
    check_rejected(error_of(co_await host_queue::open(address, 2), errc::rejected), "00000600");
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE(
    "at the limit, silent and discovering peers give way to a host that wants the disk") {
  test_target target{{.max_queues = 2}};
  auto use = [&](std::string address) -> task<> {
    host_queue silent = must(co_await host_queue::open(address, 1));
    host_queue discovery = must(co_await host_queue::open(address, 0));
    co_await discovery.start_controller(
        {.subsystem = discovery_service, .keep_alive_ms = UINT32_MAX});
    const raw_completion timeout = co_await discovery.call(raw_command{0x0a}.with_dword(10, 0x0f));
    CHECK(timeout.value == 120'000);
    host_session host = co_await host_session::open(address);
    must(co_await silent.connection().wait_closed());
    must(co_await discovery.connection().wait_closed());
    co_await host.io.check_status(host.io.with_data(read_command(0, 1), 512), 0);
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("Connect comes first and once, and says which of its parameters is wrong") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_queue admin = must(co_await host_queue::open(address, 0));
    const raw_command keep_alive{0x18};
    co_await admin.check_status(keep_alive, 0x0c);
    co_await admin.check_status(set_configuration(1), 0x0c);
    co_await admin.check_status(admin.with_data(admin.connect_command({}), 1023), 0x0f);
    co_await admin.check_status(admin.connect_command({}).with<std::uint16_t>(40, 1), 0x180);
    co_await admin.check_status(admin.connect_command({}).with<std::uint16_t>(42, 1), 0x182);
    co_await admin.check_status(admin.connect_command({}).with<std::uint16_t>(44, 4), 0x182);
    co_await check_connect(admin, {.subsystem = "nqn.other"}, 0x182, 0x1'0100);
    co_await check_connect(admin, {.host = ""}, 0x182, 0x1'0200);
    const std::string unterminated(256, 'h');
    co_await check_connect(admin, {.host = unterminated}, 0x182, 0x1'0200);
    co_await check_connect(admin, {.controller = 1}, 0x182, 0x1'0010);
    const raw_completion in_capsule =
        co_await admin.call(admin.connect_command({}).with_data_in_capsule(1024), 64 + 1024);
    CHECK(in_capsule.status == 0);
    CHECK(in_capsule.value == 1);
    co_await check_connect(admin, {}, 0x0c, 0);
    co_await admin.check_status(keep_alive, 0x0c);

    host_queue io = must(co_await host_queue::open(address, 2));
    co_await io.check_status(io.with_data(write_command(0, 1), 512), 0x0c);
    co_await check_connect(io, {.controller = 1}, 0x0c, 0);
    co_await admin.check_status(set_configuration(0x46'0001), 0);
    co_await check_connect(io, {.controller = 2}, 0x182, 0x1'0010);
    co_await check_connect(io, {.host = "nqn.another", .controller = 1}, 0x182, 0x1'0200);
    const raw_command number_of_queues = raw_command{0x09}.with_dword(10, 7);
    co_await admin.check_status(number_of_queues, 0);
    co_await check_connect(io, {.controller = 1}, 0x182, 42);
    const raw_completion most = co_await admin.call(number_of_queues.with_dword(11, 0xfffe'fffe));
    CHECK(most.value == 0x03ff'03ff);
    co_await check_connect(io, {.controller = 1}, 0, 1);
    host_queue twin = must(co_await host_queue::open(address, 2));
    co_await check_connect(twin, {.controller = 1}, 0x0c, 0);
    CHECK(holds(target.contents(), 1));
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("a host that is not allowed can't connect, and discovers nothing") {
  const nvme::target_options options{.allowed_hosts = {"nqn.friend"}};
  test_target target{options};
  auto use = [&](std::string address) -> task<> {
    for (const std::string_view name : {"nqn.friend", "nqn.friend2"}) {
      const bool is_allowed = name == "nqn.friend";
      host_queue admin = must(co_await host_queue::open(address, 0));
      const raw_completion done = co_await admin.connect({.host = name});
      CHECK(done.status == (is_allowed ? 0 : 0x184));

      host_queue discovery = must(co_await host_queue::open(address, 0));
      const std::uint16_t id = co_await discovery.start_controller({discovery_service, name});
      const raw_command get_log = raw_command{0x02}.with_dword(10, 0x01ff'0070);
      co_await discovery.check_status(discovery.with_data(get_log, 2048), 0);
      CHECK(discovery.data()[8] == std::byte{is_allowed});
      CHECK(is_zero(discovery.data().subspan(1024, 1024)) == !is_allowed);
      co_await discovery.check_status(discovery.with_data(raw_command{0x06, 1}, 4096), 0x02);
      // A discovery controller is no way to the disk.
      host_queue io = must(co_await host_queue::open(address, 1));
      co_await check_connect(io, {test_nqn, name, id}, 0x182, 0x1'0100);
    }
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("the I/O queues end with their controller, and another controller's do not") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_session other = co_await host_session::open(address);
    host_session reset = co_await host_session::open(address);
    co_await reset.admin.check_status(set_configuration(0), 0);
    must(co_await reset.io.connection().wait_closed());

    host_session lost = co_await host_session::open(address);
    lost.admin.connection().abort();
    must(co_await lost.io.connection().wait_closed());

    host_session silent = co_await host_session::open(address);
    co_await silent.admin.send(raw_command{0x09}.with_dword(10, 0x0f).with_dword(11, 100));
    must(co_await silent.admin.connection().wait_closed());
    must(co_await silent.io.connection().wait_closed());

    co_await other.io.check_status(other.io.with_data(read_command(0, 1), 512), 0);
    co_await other.admin.check_status(set_configuration(0x46'4001), 0);
    const raw_completion state =
        co_await other.admin.call(raw_command{0x7f, 4}.with_dword(11, 0x1c));
    CHECK(state.value == 0b1001);
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("a queue that sends no Connect is ended") {
  test_target target{{.connect_timeout = 200ms}};
  auto use = [&](std::string address) -> task<> {
    for (const int id : {0, 1}) {
      result<host_queue> queue = co_await host_queue::open(address, static_cast<std::uint16_t>(id));
      must(co_await queue.value().connection().wait_closed());
    }
  };
  co_await target.serve_during(use);
}

TASK_TEST_CASE("a host that comes back waits until the queues that it left have finished") {
  const nvme::subsystem_description description{.nqn = std::string{test_nqn}};
  nvme::subsystem whole{description};
  nvme::connect_request request{.controller_id = 0xffff, .subsystem_nqn = description.nqn};
  const auto add = [&](std::string_view host) {
    request.host.nqn = host;
    return whole.add_controller(request, {});
  };
  const nvme::completion first = must(co_await add("nqn.a"));
  nvme::connect_request of_io_queue = request;
  of_io_queue.queue_id = 1;
  of_io_queue.controller_id = static_cast<std::uint16_t>(first.value);
  const raw_command enable = set_configuration(1);
  static_cast<void>(
      whole.controller_with(of_io_queue.controller_id).execute(nvme::command{enable.bytes}));
  nvme::queue_place place;
  std::optional<nvme::subsystem::io_queue_entry> busy{std::in_place, whole, place};
  REQUIRE(busy->connect(of_io_queue).outcome == nvme::status::success);

  whole.remove_controller(of_io_queue.controller_id);
  must(co_await add("nqn.b"));
  must_fail(co_await with_timeout(10ms, add("nqn.a")), errc::timed_out);
  auto finish = [&]() -> task<> {
    co_await yield();
    busy.reset();
  };
  const auto both = co_await when_all(add("nqn.a"), finish());
  CHECK(must(std::get<0>(both)).outcome == nvme::status::success);
}

}  // namespace
}  // namespace adverb::test
