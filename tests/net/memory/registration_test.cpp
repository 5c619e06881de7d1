#include <sys/resource.h>

#include <adverb/verbs/internal/domain_use.hpp>
#include <thread>

#include "shim/nic_shim.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

device device_named(std::string_view name) {
  const std::vector<device> devices = must(device::list());
  const auto found = std::ranges::find(devices, name, &device::name);
  REQUIRE(found != devices.end());
  return *found;
}

std::size_t count_of(const shim::call_log& log, shim::verb what) { return log.calls(what).size(); }

PLAIN_CONFORMANCE_CASE("a domain over all devices registers only with those that it is used on") {
  const device rxe = device_named("rxe0");
  const protection_domain domain = must(protection_domain::create());
  const shim::call_log log;
  const region early = must(domain.allocate(kib));
  must(domain.allocate(kib));
  CHECK(count_of(log, shim::verb::register_memory) == 0);
  CHECK_FALSE(detail::is_using(domain, rxe));
  CHECK(detail::is_using(domain, device::builtin()));

  CHECK(early.native_handle(rxe) != nullptr);
  CHECK(detail::is_using(domain, rxe));
  const region late = must(domain.allocate(kib));
  const std::vector<shim::call> calls = log.calls(shim::verb::register_memory);
  CHECK(calls.size() == 2);
  for (const shim::call& each : calls) CHECK(each.device == "rxe0");

  const std::array listed{rxe, device_named("siw0")};
  must(must(protection_domain::create(listed)).allocate(kib));
  CHECK(count_of(log, shim::verb::register_memory) == 4);
}

PLAIN_CONFORMANCE_CASE("a device that refuses a region stays unused, and keeps none of them") {
  const device rxe = device_named("rxe0");
  const protection_domain domain = must(protection_domain::create());
  const region small = must(domain.allocate(kib));
  std::optional<region> unmapped = must(domain.register_source(
      memory_source::device_pointer(std::bit_cast<void*>(std::uintptr_t{4096}), 8 * kib)));
  const shim::call_log log;
  const result<void> refused = detail::start_using(domain, rxe);
  REQUIRE_FALSE(refused.has_value());
  check_mentions(refused.error(), "peer-memory driver");
  CHECK(count_of(log, shim::verb::deregister_memory) == 1);
  CHECK_FALSE(detail::is_using(domain, rxe));
  unmapped.reset();
  CHECK(small.native_handle(rxe) != nullptr);
}

PLAIN_CONFORMANCE_CASE("regions come and go while a device is being started") {
  const device rxe = device_named("rxe0");
  const protection_domain domain = must(protection_domain::create());
  std::vector<std::byte> memory(4 * kib);
  std::vector<region> regions;
  while (regions.size() < 40) regions.push_back(must(domain.register_memory(memory)));
  const shim::call_log log;
  {
    const shim::scoped_settings slow{{.registration_delay = 50ms}};
    const std::jthread starter{[&] { must(detail::start_using(domain, rxe)); }};
    while (count_of(log, shim::verb::register_memory) == 0) std::this_thread::sleep_for(1ms);
    // The first of these is being registered.
    regions.erase(regions.begin(), regions.begin() + 10);
    regions.push_back(must(domain.allocate(1)));
    CHECK_FALSE(detail::is_using(domain, rxe));
  }
  for (const region& each : regions) CHECK(each.native_handle(rxe) != nullptr);
  CHECK(count_of(log, shim::verb::register_memory) ==
        regions.size() + count_of(log, shim::verb::deregister_memory));
}

CONFORMANCE_CASE("an abort destroys the queue pair at once if its peer has ever had a key") {
  connection link = co_await connected();
  co_await link.target.deregister_async();
  co_await link.local.deregister_async();
  const shim::call_log log;
  link.server.abort();
  const std::vector<shim::call> destroyed = log.calls(shim::verb::destroy_qp);
  CHECK(std::ranges::count(destroyed, std::this_thread::get_id(), &shim::call::thread) == 1);
}

CONFORMANCE_CASE("plain memory is lent without the region that opens it to every peer") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  std::vector<std::byte> memory = pattern(kib, 1);
  const region into = must(link.client.domain().allocate(kib, access::read_target));
  std::optional<region> open =
      must(link.server.domain().register_memory(memory, access::remote_write));
  grant lent = must(co_await link.server.expose_async({memory}));
  const shim::call_log log;
  open.reset();
  CHECK(count_of(log, shim::verb::deregister_memory) == 1);
  must(co_await link.client.read(into, lent.remote()));
  CHECK(holds(into.bytes(), 1));
  must(co_await link.client.release(lent.remote()));
  must(co_await lent.revoke());
}

CONFORMANCE_CASE("the library's buffers have relaxed ordering, and a program's only if it asks") {
  const auto is_relaxed = [](const shim::call& each) {
    return (each.access & IBV_ACCESS_RELAXED_ORDERING) != 0;
  };
  shim::call_log log;
  const channel_pair link = co_await connected_channels();
  const protection_domain& domain = link.client.domain();
  const shared_receive_queue queue =
      must(shared_receive_queue::create(domain, link.client.device()));
  must(domain.allocate(kib, access::remote_write | access::relaxed_ordering));
  CHECK(count_of(log, shim::verb::register_memory) == 4);
  CHECK(std::ranges::all_of(log.calls(shim::verb::register_memory), is_relaxed));
  log.clear();
  must(domain.allocate(kib, access::remote_write));
  CHECK_FALSE(is_relaxed(log.calls(shim::verb::register_memory).at(0)));
}

PLAIN_CONFORMANCE_CASE("a region past the device's max_mr_size is too large") {
  // In a process of its own, which has not yet queried the device.
  const child_outcome child = run_in_child([] {
    const shim::scoped_settings small{{.max_mr_size = mib}};
    const device rxe = device_named("rxe0");
    const protection_domain domain = must(protection_domain::create({&rxe, 1}));
    must(domain.allocate(mib));
    fmt::print(stderr, "{}", error_of(domain.allocate(mib + 1), errc::too_large));
  });
  CHECK_MESSAGE(child.errors.find("max_mr_size is 1048576") != std::string::npos, child.errors);
}

PLAIN_CONFORMANCE_CASE("a device's ENOMEM is not blamed on locked memory that is to spare") {
  const child_outcome child = run_in_child([] {
    constexpr uid_t nobody = 65534;
    const rlimit limit{8 * mib, 8 * mib};
    if (::setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || ::setuid(nobody) != 0) std::abort();
    const device rxe = device_named("rxe0");
    const protection_domain domain = must(protection_domain::create({&rxe, 1}));
    const shim::scoped_settings full{{.registration_error = ENOMEM}};
    fmt::print(stderr, "{}", error_of(domain.allocate(kib), errc::out_of_resources));
  });
  CHECK_MESSAGE(child.errors.find("max_mr") != std::string::npos, child.errors);
  CHECK(child.errors.find("MEMLOCK") == std::string::npos);
}

}  // namespace
}  // namespace adverb::test
