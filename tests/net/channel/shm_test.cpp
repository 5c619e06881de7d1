#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>
#include <deque>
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

/// This process's mappings of the shared files whose names start with `label`.
std::vector<std::span<std::byte>> mapped(const std::string& label) {
  std::vector<std::span<std::byte>> found;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:" + label) == std::string::npos) continue;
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

TEST_CASE("a copy into a slot is exact at every length") {
  const std::vector<std::byte> source = pattern(120, 1);
  for (std::size_t size = 0; size <= source.size(); ++size) {
    std::vector<std::byte> copied(source.size() + 2);
    std::vector<std::byte> expected = copied;
    detail::shm::copy_back_to_front(&copied[1], std::span{source}.first(size));
    std::copy_n(source.data(), size, &expected[1]);
    REQUIRE(same(copied, expected));
  }
}

TEST_CASE("a link that is used now and then stays awake beside many that are idle") {
  const auto exchange = []() -> task<> {
    const channel_options no_heartbeats{.liveness_limit = 24h};
    std::deque<channel_pair> links;
    while (links.size() < 9) links.push_back(co_await over_shm(no_heartbeats));
    channel_pair& link = links[links.size() / 2];
    std::array<std::byte, 4> word{};
    for (int round = 0; round < 10; ++round) {
      if (round == 2) forbid_system_calls();
      (co_await link.client.send("ping")).value();
      (co_await link.server.receive(word)).value();
      // Long enough for the poller to look for idle links twice.
      for (int turn = 0; turn < 20'000; ++turn) co_await yield();
    }
    ::syscall(SYS_exit_group, 42);
  };
  CHECK(run_in_child([&] {
          run(exchange, {.wait = wait_policy::busy, .backend = backend_kind::io_uring});
        }).exit_code == 42);
}

TASK_TEST_CASE("messages take the lane only if both ends want it") {
  for (const bool listener_wants : {false, true}) {
    for (const bool client_wants : {false, true}) {
      std::optional<without_features> setting;
      channel_listener server = must(co_await channel::listen(fresh_shm_address()));
      // Each end reads the setting as it begins its handshake.
      if (!client_wants) setting.emplace("lane");
      task<result<channel>> connecting = channel::connect(server.local_address());
      setting.reset();
      if (!listener_wants) setting.emplace("lane");
      auto both = co_await when_all(std::move(connecting), server.accept());
      channel_pair link{must(std::move(std::get<0>(both))), must(std::move(std::get<1>(both)))};
      for (int i = 0; i < 100; ++i) co_await check_alive(link);
      CHECK((link.client.counters().operations < 100) == (listener_wants && client_wants));
    }
  }
}

TEST_CASE("ends that spin make no system call") {
  const auto exchange = []() -> task<> {
    channel_pair link = co_await over_shm();
    std::array<std::byte, 4> word{};
    for (int round = 0; round < 20'000; ++round) {
      if (round == 1000) forbid_system_calls();
      (co_await link.client.send("ping")).value();
      (co_await link.server.receive(word)).value();
      (co_await link.server.send("pong")).value();
      (co_await link.client.receive(word)).value();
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

TASK_TEST_CASE("a large send goes on while a small message comes in every turn") {
  channel_pair link = co_await over_shm();
  std::size_t pings = 0;
  bool sent = false;
  auto send_large = [&]() -> task<> {
    co_await send_pattern(link.client, 4 * mib, 1);
    sent = true;
  };
  auto ping = [&]() -> task<> {
    while (!sent) {
      ++pings;
      must(co_await link.server.send("ping"));
      must(co_await link.client.receive());
    }
  };
  co_await when_all(send_large(), ping(), expect_pattern(link.server, 4 * mib, 1));
  CHECK(pings < 256);
}

TASK_TEST_CASE("a name has one listener, and is free again once that has gone") {
  const std::string at = fresh_shm_address();
  must_fail(co_await channel::connect(at), errc::refused);
  channel_listener first = must(co_await channel::listen(at));
  must_fail(co_await channel::listen(at), errc::address_in_use);
  first.close();
  must(co_await channel::listen(at));
}

/// Where a scribbler changes bytes: in each turn `count` of them, each among the first `width` of
/// one of `places` that are `stride` apart.
struct scribbling {
  std::string file;
  std::size_t start;
  std::size_t places;
  std::size_t stride;
  std::size_t width;
  int count;
};

/// Maps a shared file again, and changes it after one end has written, and before the other looks.
class scribbler final : public poller {
 public:
  scribbler(scribbling plan, std::uint32_t seed) : plan_(std::move(plan)), random_(seed) {
    const std::span<std::byte> theirs = mapped(plan_.file).at(0);
    memory_ = {static_cast<std::byte*>(::mremap(theirs.data(), 0, theirs.size(), MREMAP_MAYMOVE)),
               theirs.size()};
    adverb::detail::add_feeding_poller(*this);
  }

  ~scribbler() override { ::munmap(memory_.data(), memory_.size()); }

  bool poll() noexcept override {
    for (int i = 0; i < plan_.count; ++i) {
      const std::size_t at =
          plan_.start + (random_() % plan_.places * plan_.stride) + (random_() % plan_.width);
      memory_[at] = static_cast<std::byte>(random_());
    }
    return false;
  }
  void arm() noexcept override {}

 private:
  scribbling plan_;
  std::span<std::byte> memory_;
  std::minstd_rand random_;
};

/// Gives how many of the channels ended as a violation.
task<std::size_t> suffer(scribbling plan) {
  const channel_options options{.liveness_limit = 20ms, .connection = {.grace_period = 10ms}};
  std::size_t violations = 0;
  for (std::uint32_t seed = 1; seed <= scaled(15, 1000); ++seed) {
    const std::vector<std::byte> payload = pattern(seed % 3 == 0 ? 100'000 : 40 * seed, 1);
    channel_pair link = co_await over_shm(options);
    scribbler peer{plan, seed};
    auto flood = [&]() -> task<> {
      while (const result<void> sent = co_await link.client.send(payload)) {
      }
    };
    auto swallow = [&]() -> task<> {
      while (const result<message> got = co_await link.server.receive()) {
      }
    };
    co_await when_any(when_all(flood(), swallow()), sleep_for(50ms));
    if (link.server.status() == errc::protocol_violation ||
        link.client.status() == errc::protocol_violation) {
      ++violations;
    }
    link.client.abort();
    link.server.abort();
  }
  co_return violations;
}

TASK_TEST_CASE("a peer that scribbles on the rings can only end its own connection") {
  const without_features through_the_rings{"lane"};
  const scribbling positions{"adverb ", 0, 6, 128, 8, 1};
  const scribbling data{"adverb ", 4096, 1, 0, 256 * kib, 1000};
  for (const scribbling& plan : {positions, data}) {
    const std::size_t violations = co_await suffer(plan);
    CHECK(violations > 0);
  }
  CHECK(mapped("adverb").empty());
}

TASK_TEST_CASE("a peer that scribbles on the lane can only end its own connection") {
  const scribbling counts{"adverb-lane", 0, 2, 128, 4, 1};
  const scribbling slots{"adverb-lane", 4096, 256, 128, 16, 100};
  const scribbling data{"adverb-lane", 36 * kib, 1, 0, 512 * kib, 10'000};
  for (const scribbling& plan : {counts, slots, data}) {
    const std::size_t violations = co_await suffer(plan);
    CHECK(violations > 0);
  }
  CHECK(mapped("adverb").empty());
}

}  // namespace
}  // namespace adverb::test
