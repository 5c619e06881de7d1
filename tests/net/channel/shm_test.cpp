#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>
#include <fstream>
#include <random>

#include "support/channel_pair.hpp"
#include "transport/shm/copy_for_peer.hpp"

namespace adverb::test {
namespace {

std::string fresh_shm_address() { return fmt::format("shm://shm-test-{}", ::getpid()); }

task<channel_pair> over_shm(channel_options options = usual_channel_options()) {
  const std::string at = fresh_shm_address();
  channel_listener server = must(co_await channel::listen(at, options));
  co_return co_await channels_to(server, options);
}

/// This process's mappings of rings.
std::vector<std::span<std::byte>> mapped_rings() {
  std::vector<std::span<std::byte>> found;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:adverb") == std::string::npos) continue;
    std::size_t dash = 0;
    const std::uintptr_t start = std::stoul(line, &dash, 16);
    found.emplace_back(std::bit_cast<std::byte*>(start),
                       std::stoul(line.substr(dash + 1), nullptr, 16) - start);
  }
  return found;
}

TEST_CASE("a copy into a ring is exact, wherever in a cache line it begins and ends") {
  using detail::shm::least_streamed;
  constexpr std::size_t cache_line = 64;
  const std::vector<std::byte> source = pattern(least_streamed + cache_line, 1);
  for (std::size_t offset = 0; offset < cache_line; ++offset) {
    for (std::size_t size = least_streamed - 1; size <= source.size(); ++size) {
      std::vector<std::byte> copied(source.size() + (2 * cache_line));
      std::vector<std::byte> expected = copied;
      detail::shm::copy_for_peer(&copied[offset], source.data(), size);
      std::memcpy(&expected[offset], source.data(), size);
      REQUIRE(same(copied, expected));
    }
  }
}

TEST_CASE("ends that spin make no system call") {
  const auto exchange = []() -> task<> {
    channel_pair link = co_await over_shm();
    for (int round = 0; round < 20'000; ++round) {
      if (round == 1000) forbid_system_calls();
      (co_await link.client.send("ping")).value();
      (co_await link.server.receive()).value();
      (co_await link.server.send("pong")).value();
      (co_await link.client.receive()).value();
    }
    ::syscall(SYS_exit_group, 42);
  };
  CHECK(run_in_child([&] {
          run(exchange, {.wait = wait_policy::busy, .backend = backend_kind::io_uring});
        }).exit_code == 42);
}

TEST_CASE("an end that sleeps is woken, as a reader and as a writer") {
  const reactor_options sleepy{.wait = wait_policy::sleep};
  const auto body = [&]() -> task<> {
    const reactor_group other{{.count = 1, .reactor = sleepy}};
    // No heartbeat makes up for a lost wake-up.
    const channel_options options{.buffer_bytes = 8 * mib, .liveness_limit = 24h};
    const std::string at = fresh_shm_address();
    channel_listener server = must(co_await channel::listen(at, options));
    auto use = [&]() -> task<> {
      channel peer = must(co_await channel::connect(at, options));
      for (std::size_t i = 0; i < scaled(2000, 100'000); ++i)
        co_await check_echoed(peer, i % 100 == 0 ? mib : 8, i);
    };
    co_await while_serving(server.serve(echo_messages, {.reactors = &other}), use());
  };
  run(body, sleepy);
}

TASK_TEST_CASE("a name has one listener, and is free again once that has gone") {
  const std::string at = fresh_shm_address();
  must_fail(co_await channel::connect(at), errc::refused);
  channel_listener first = must(co_await channel::listen(at));
  must_fail(co_await channel::listen(at), errc::address_in_use);
  first.close();
  must(co_await channel::listen(at));
}

/// Maps the rings again, and changes them after one end has written, and before the other looks.
class scribbler final : public poller {
 public:
  scribbler(std::span<std::byte> rings, std::uint32_t seed)
      : rings_(static_cast<std::byte*>(::mremap(rings.data(), 0, rings.size(), MREMAP_MAYMOVE)),
               rings.size()),
        random_(seed),
        on_control_(seed % 2 == 0) {
    adverb::detail::add_feeding_poller(*this);
  }

  ~scribbler() override { ::munmap(rings_.data(), rings_.size()); }

  bool poll() noexcept override {
    for (int i = 0; i < (on_control_ ? 1 : 1000); ++i) {
      const std::size_t at =
          on_control_ ? (random_() % 6 * 128) + (random_() % 8) : 4096 + (random_() % (256 * kib));
      rings_[at] = static_cast<std::byte>(random_());
    }
    return false;
  }
  void arm() noexcept override {}

 private:
  std::span<std::byte> rings_;
  std::minstd_rand random_;
  bool on_control_;
};

TASK_TEST_CASE("a peer that scribbles on the rings can only end its own connection") {
  const channel_options options{.liveness_limit = 20ms, .connection = {.grace_period = 10ms}};
  const std::vector<std::byte> payload = pattern(20'000, 1);
  std::size_t violations = 0;
  for (std::uint32_t seed = 1; seed <= scaled(60, 5000); ++seed) {
    channel_pair link = co_await over_shm(options);
    scribbler peer{mapped_rings().at(0), seed};
    auto flood = [&]() -> task<> {
      while (const result<void> sent = co_await link.client.send(payload)) {
      }
    };
    auto swallow = [&]() -> task<> {
      while (const result<message> got = co_await link.server.receive()) {
      }
    };
    co_await when_any(when_all(flood(), swallow()), sleep_for(50ms));
    if (link.server.status() == errc::protocol_violation) ++violations;
    link.client.abort();
    link.server.abort();
  }
  CHECK(violations > 0);
  CHECK(mapped_rings().empty());
}

}  // namespace
}  // namespace adverb::test
