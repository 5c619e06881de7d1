#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/mempolicy.h>

#include <random>

#include "memory/region_state.hpp"
#include "support/connection.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("read-only memory is sent and read, and refused as a target before posting") {
  connection link = co_await connected();
  static constexpr std::string_view constant = "in a mapping that nobody may write";
  const memory_source source = memory_source::read_only(std::as_bytes(std::span{constant}));
  const protection_domain& domain = link.client.domain();
  for (const access writes : {access::read_target, access::remote_write, access::remote_atomic})
    must_fail(domain.register_source(source, writes), errc::invalid_argument);
  const region text = must(domain.register_source(source, access::remote_read));
  CHECK(text.cpu_accessible());

  const remote_slice far = link.remote.slice(0, text.size());
  check_mentions(error_of(co_await link.client.read(text, far), errc::local_access), "read-only");
  must_fail(co_await link.client.recv(text), errc::local_access);
  must_fail(link.client.prepare_recv(text).post(), errc::local_access);
  const std::array parts{transfer{text, far}};
  must_fail(co_await link.client.read(parts), errc::local_access);

  must(co_await link.client.write(text, far));
  must(co_await link.client.flush(far));
  CHECK(same(link.target.bytes().first(text.size()), text.bytes()));
  const registered_slice copy = link.target.slice(kib, text.size());
  must(co_await link.server.read(copy, must(link.client.describe(text))));
  CHECK(same(copy.bytes(), text.bytes()));
  co_await check_alive(link);
}

CONFORMANCE_CASE("memory that the CPU can't touch takes no receive, and never goes inline") {
  connection link = co_await connected();
  std::vector<std::byte> backing = pattern(64, 1);
  const region gpu = must(link.client.domain().register_source(
      memory_source::device_pointer(backing.data(), backing.size()), any_access));
  CHECK_FALSE(gpu.cpu_accessible());
  CHECK_FALSE(gpu.slice(8, 8).cpu_accessible());
  const remote_slice far = link.remote.slice(0, gpu.size());

  must_fail(co_await link.client.recv(gpu), errc::local_access);
  must_fail(co_await link.client.write(gpu, far, send_flags::inline_data), errc::local_access);
  receive_request receive = link.client.prepare_recv(gpu);
  receive[0].sge(0).set_length(8);
  must_fail(receive.post(), errc::local_access);
  send_request write = link.client.prepare_write(gpu, far);
  write[0].sge(0).set_length(8);
  write[0].set_flags(send_flags::inline_data);
  must_fail(write.post(), errc::local_access);
  co_await check_alive(link);
}

TASK_TEST_CASE(
    "the built-in device refuses memory that the CPU can't touch, and has no key to it") {
  listener server = must(co_await listen("tcp://127.0.0.1:0"));
  connection link = co_await connected_to(server, kib, {});
  // Nothing is mapped there.
  const region gpu = must(link.client.domain().register_source(
      memory_source::device_pointer(std::bit_cast<void*>(std::uintptr_t{4096}), kib), any_access));
  CHECK(gpu.native_handle(device::builtin()) == nullptr);
  check_mentions(error_of(co_await link.client.write(gpu, link.remote), errc::local_access),
                 "connect over RDMA");
  must_fail(co_await link.client.read(gpu, link.remote), errc::local_access);
  must_fail(link.client.describe(gpu), errc::local_access);
  co_await check_alive(link);
  const remote_slice guessed{4096, kib, 0};
  must_fail(co_await link.server.read(link.target, guessed), errc::remote_access);
}

TEST_CASE("a source that makes no sense is refused") {
  const protection_domain domain = must(protection_domain::create());
  const auto check_refused = [&](memory_source source, std::string_view why) {
    check_mentions(error_of(domain.register_source(source), errc::invalid_argument), why);
  };
  check_refused(memory_source::read_only({}), "empty");
  check_refused(memory_source::dma_buf(-1, 0, kib, 0), "not open");
  check_refused(memory_source::dma_buf(STDERR_FILENO, 8, kib, 16), "into a page");
  check_refused(memory_source::dma_buf(STDERR_FILENO, 0, ~std::uint64_t{0}, 4096), "last address");
}

CONFORMANCE_CASE("memory is allocated, registered and deregistered by awaiting") {
  connection link = co_await connected();
  const protection_domain& domain = link.client.domain();
  const std::uint64_t before = link.client.counters().registered_bytes;
  std::vector<std::byte> own(kib);
  region fresh = must(co_await domain.allocate_async(kib, access::relaxed_ordering));
  region given = must(co_await domain.register_async(own, access::read_target));
  fill(fresh.bytes(), 1);
  must(co_await link.client.write(fresh, link.remote.slice(0, kib)));
  must(co_await link.client.read(given, link.remote.slice(0, kib)));
  CHECK(holds(own, 1));
  must_fail(co_await domain.allocate_async(0), errc::invalid_argument);

  co_await fresh.deregister_async();
  auto stopped = when_any(std::suspend_never{}, given.deregister_async());
  co_await stopped;
  CHECK(given.size() == 0);
  CHECK(link.client.counters().registered_bytes == before);
}

CONFORMANCE_CASE("deregistering by awaiting ends a connection that still uses the region") {
  connection link = co_await connected();
  receive_request receive = co_await posted_receive(link.client, link.local);
  co_await link.local.deregister_async();
  must_fail(co_await receive.completion(), errc::disconnected);
}

TEST_CASE("a large allocation lies in whole huge pages") {
  const protection_domain domain = must(protection_domain::create());
  std::vector<region> kept;
  for (const std::uint64_t size : {2 * mib, 4 * kib, (2 * mib) + 1, (7 * mib) - 5}) {
    const region& memory = kept.emplace_back(must(domain.allocate(size)));
    CHECK(memory.size() == size);
    if (size < 2 * mib) continue;
    CHECK(memory.slice(0, 0).address() % (2 * mib) == 0);
    const std::uint64_t rounded = (size + (2 * mib) - 1) / (2 * mib) * (2 * mib);
    CHECK(detail::region_state::of(memory)->owned_memory.get_deleter().size == rounded);
    CHECK(is_zero({memory.bytes().data(), rounded}));
  }
}

PLAIN_CONFORMANCE_CASE("memory is allocated on a NUMA node") {
  const protection_domain domain = must(protection_domain::create());
  must_fail(domain.allocate_on_node(kib, access::local, 5000), errc::invalid_argument);
  const region memory = must(domain.allocate_on_node(kib, access::local, 0));
  int policy = -1;
  std::array<std::uint64_t, 16> nodes{};
  if (::syscall(SYS_get_mempolicy, &policy, nodes.data(), 1025, memory.bytes().data(),
                MPOL_F_ADDR) != 0) {
    MESSAGE("this system has no memory policies, so the node is not checked");
    return;
  }
  CHECK(policy == MPOL_PREFERRED);
  CHECK(nodes[0] == 1);
  must_fail(domain.allocate_on_node(kib, access::local, 1023), errc::invalid_argument);
}

TEST_CASE("the index finds a region for some bytes exactly when one holds them") {
  const protection_domain domain = must(protection_domain::create());
  std::vector<std::byte> arena(64 * kib);
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): the same cases on every run.
  std::minstd_rand random{1};
  const auto any_part = [&] {
    const std::size_t size = 1 + (random() % (std::size_t{1} << (random() % 14)));
    return std::span{arena}.subspan(random() % (arena.size() - size), size);
  };
  std::vector<region> live;
  while (live.size() < 60) live.push_back(must(domain.register_memory(any_part())));
  live.erase(live.begin(), live.begin() + 20);

  int hits = 0;
  for (int i = 0; i < 2000; ++i) {
    const registered_slice part = detail::unregistered(any_part());
    const auto holds_part = [&](const detail::region_state& each) { return each.holds(part); };
    const bool is_held = std::ranges::any_of(
        live, [&](const region& each) { return holds_part(*detail::region_state::of(each)); });
    const auto& index = detail::domain_state::of(domain).regions;
    REQUIRE((index.find(part.address(), part.size(), holds_part) != nullptr) == is_held);
    hits += is_held ? 1 : 0;
  }
  CHECK(hits > 100);
  CHECK(hits < 1900);
}

}  // namespace
}  // namespace adverb::test
