#include <functional>

#include "support/write_order.hpp"

namespace adverb::test {
namespace {

// The clock is virtual, so these measure what the protocols make of a link, and not the machine.

constexpr std::array every_profile{device_profile::roce, device_profile::iwarp,
                                   device_profile::minimal_nic};

// Every build gets the same figures, so one that is not optimized runs only some of the trials.
#ifdef NDEBUG
constexpr std::uint64_t one_trial_in = 1;
#else
constexpr std::uint64_t one_trial_in = 5;
#endif

task<result<void>> without_value(task<outcome> work) {
  const outcome done = co_await work;
  if (!done) co_return done.error();
  co_return {};
}

/// A plain channel and an RPC connection, either of which can move `size` bytes in several ways.
class bulk_mover : adverb::detail::pinned {
 public:
  using way = task<result<void>> (bulk_mover::*)();
  using named_way = std::pair<std::string, way>;

  bulk_mover(const simulation_options& fabric, std::size_t size, channel_options options = {})
      : world_(fabric),
        domain_(must(protection_domain::create())),
        source_(must(domain_.allocate(size, any_access))),
        target_(must(domain_.allocate(size, any_access))),
        options_(options) {
    options_.connection.domain = &domain_;
    methods_.handle("answer", std::bind_front(&bulk_mover::answer, this));
  }

  /// Connects, and runs `body(*this, args...)`.
  template <class Body, class... Args>
  void run(Body body, Args... args) {
    world_.run(serve(connect_and(body(*this, args...))));
  }

  void partition() {
    world_.partition("sim://plain", 1min);
    world_.partition("sim://calls", 1min);
  }
  channel_pair& plain() { return *plain_; }

  task<result<void>> by_message() { return deliver(as_task(plain_->client.send(source_.bytes()))); }
  task<result<void>> by_registered_message() {
    return deliver(as_task(plain_->client.send(registered_slice{source_})));
  }
  task<result<void>> by_write() {
    return without_value(as_task(plain_->client.write(source_, remote_)));
  }
  task<result<void>> by_read() {
    return without_value(as_task(plain_->client.read(source_, remote_)));
  }
  task<result<void>> by_bulk_write() {
    const std::array parts{transfer{source_, remote_}};
    const std::span<const transfer> list{parts};
    co_return co_await plain_->client.write(list);
  }
  /// A stop request is what revokes the grant.
  task<result<void>> by_grant() {
    grant lent = must(plain_->server.expose(target_.bytes(), any_access));
    auto revoke_when_stopped = [&]() -> task<result<void>> {
      static_cast<void>(co_await sleep_for(1h));
      co_return co_await lent.revoke();
    };
    auto both = when_all(plain_->client.write(source_, lent.remote()), revoke_when_stopped());
    const auto [written, revoked] = co_await both;
    co_return revoked;
  }
  task<result<void>> by_request() { return call(source_.bytes(), false); }
  task<result<void>> by_reply() { return call({}, false); }
  task<result<void>> by_granted_write() { return call({}, true); }
  task<result<void>> small_call() { return call(source_.bytes().first(64), false); }

 private:
  task<> serve(task<> use) {
    channel_listener door = must(co_await channel::listen("sim://calls", options_));
    co_await while_serving(door.serve(methods_), std::move(use));
  }

  task<> connect_and(task<> body) {
    channel_listener door = must(co_await channel::listen("sim://plain", options_));
    plain_ = co_await channels_to(door, options_);
    remote_ = must(plain_->server.describe(target_));
    client_ = must(co_await rpc_client::connect("sim://calls", options_));
    co_await body;
    client_.reset();
  }

  task<result<void>> deliver(task<result<void>> sending) {
    auto both = when_all(std::move(sending), plain_->server.receive(registered_slice{target_}));
    const auto [sent, received] = co_await both;
    if (!received) co_return received.error();
    co_return sent;
  }

  task<result<void>> call(std::span<const std::byte> request, bool lends) {
    const std::array lent{lent_memory{target_.bytes(), access::remote_write}};
    call_options options;
    if (lends) options.grants = lent;
    const result<message> reply = co_await client_->call("answer", request, options);
    if (!reply) co_return reply.error();
    co_return {};
  }

  task<result<message>> answer(rpc_context& context, message request) {
    if (context.grant_count() == 1) {
      const outcome written = co_await context.channel().write(source_, context.grant(0));
      if (!written) co_return written.error();
    } else if (request.size() == 0) {
      co_return message::copy_of(source_.bytes());
    }
    co_return message{};
  }

  simulation world_;
  protection_domain domain_;
  region source_;
  region target_;
  channel_options options_;
  rpc_server methods_;
  std::optional<channel_pair> plain_;
  remote_slice remote_;
  std::optional<rpc_client> client_;
};

using ways = std::initializer_list<bulk_mover::named_way>;

/// Calls `check(fabric, way)` for each way and profile, each with a seed of its own.
template <class Check>
void for_each_way(ways all, simulation_options fabric, std::span<const device_profile> profiles,
                  Check check) {
  for (const bulk_mover::named_way& way : all) {
    for (const device_profile profile : profiles) {
      fabric.profile = profile;
      if (fabric.seed++ % one_trial_in != 0) continue;
      INFO(way.first, ", profile ", static_cast<int>(profile), ", seed ", fabric.seed);
      check(fabric, way.second);
    }
  }
}

constexpr simulation_options one_mib_a_second{.longest_delay = 5ms, .bytes_per_second = mib};
constexpr simulation_options long_and_wide{.longest_delay = 10ms, .bytes_per_second = 100 * mib};

task<> lose_the_peer_midway(bulk_mover& mover, bulk_mover::way way, device_profile profile) {
  auto watch = [&]() -> task<> {
    must(co_await sleep_for(2500ms));
    CHECK((mover.plain().client.status() && mover.plain().server.status()));
    mover.partition();
    const time_point start = now();
    must(co_await mover.plain().client.wait_closed());
    must(co_await mover.plain().server.wait_closed());
    CHECK((now() - start) / 1ms <= 1050);
  };
  auto both = when_all((mover.*way)(), watch());
  const auto [moved, watched] = co_await both;
  // iWARP completes a request once the link has taken its bytes, even if it then loses them.
  if (!moved || profile != device_profile::iwarp) must_fail(moved, errc::disconnected);
}

TEST_CASE("a partition in the middle of a long transfer is found within the liveness limit") {
  for_each_way({{"message", &bulk_mover::by_message},
                {"registered message", &bulk_mover::by_registered_message},
                {"WRITE", &bulk_mover::by_write},
                {"READ", &bulk_mover::by_read},
                {"bulk WRITE", &bulk_mover::by_bulk_write}},
               one_mib_a_second, every_profile,
               [](const simulation_options& fabric, bulk_mover::way way) {
                 bulk_mover{fabric, 4 * mib, {.liveness_limit = 1s}}.run(lose_the_peer_midway, way,
                                                                         fabric.profile);
               });
}

task<> stop_behind_a_partition(bulk_mover& mover, bulk_mover::way way) {
  time_point stopped;
  auto partition_soon = [&]() -> task<> {
    must(co_await sleep_for(1500ms));
    mover.partition();
    stopped = now();
  };
  auto race = when_any((mover.*way)(), partition_soon());
  const auto ended = co_await race;
  CHECK(ended.winner == 1);
  CHECK_FALSE(std::get<0>(ended.results).has_value());
  // The grace period is 1 s, and one that began with some progress may be renewed.
  CHECK((now() - stopped) / 1ms <= 2050);
}

TEST_CASE("behind a partition, a stopped transfer or a revoke ends in about the grace period") {
  for_each_way(
      {{"message", &bulk_mover::by_message},
       {"registered message", &bulk_mover::by_registered_message},
       {"WRITE", &bulk_mover::by_write},
       {"READ", &bulk_mover::by_read},
       {"bulk WRITE", &bulk_mover::by_bulk_write},
       {"revoke", &bulk_mover::by_grant},
       {"request", &bulk_mover::by_request},
       {"reply", &bulk_mover::by_reply},
       {"granted WRITE", &bulk_mover::by_granted_write}},
      one_mib_a_second, every_profile, [](const simulation_options& fabric, bulk_mover::way way) {
        bulk_mover{fabric, 4 * mib, {.liveness_limit = 30s}}.run(stop_behind_a_partition, way);
      });
}

task<> fill_the_link(bulk_mover& mover, bulk_mover::way way) {
  // The first ones give the window time to grow, and the last ones keep the link busy to the end.
  constexpr std::size_t at_once = 8;
  constexpr std::size_t unmeasured = 24;
  constexpr std::size_t measured = 48;
  std::vector<time_point> finished;
  auto keep_moving = [&]() -> task<> {
    while (finished.size() <= unmeasured + measured) {
      task<result<void>> next = (mover.*way)();
      must(co_await next);
      finished.push_back(now());
    }
  };
  std::vector<task<>> all;
  while (all.size() < at_once) all.push_back(keep_moving());
  co_await when_all(std::move(all));
  const std::chrono::duration<double> took = finished[unmeasured + measured] - finished[unmeasured];
  const double mib_per_second = measured / took.count();
  CHECK(mib_per_second >= 70);
}

TEST_CASE("transfers of 1 MiB get 70% of a link of 100 MiB/s and a round trip of 20 ms") {
  for_each_way({{"message", &bulk_mover::by_message},
                {"registered message", &bulk_mover::by_registered_message},
                {"WRITE", &bulk_mover::by_write},
                {"request", &bulk_mover::by_request},
                {"reply", &bulk_mover::by_reply},
                {"granted WRITE", &bulk_mover::by_granted_write}},
               // Four work requests at a time need not fill such a link.
               long_and_wide, std::span{every_profile}.first(2),
               [](const simulation_options& fabric, bulk_mover::way way) {
                 bulk_mover{fabric, mib}.run(fill_the_link, way);
               });
}

task<duration> time_a_small_call(bulk_mover& mover) {
  const time_point start = now();
  must(co_await mover.small_call());
  co_return now() - start;
}

task<> call_beside(bulk_mover& mover, bulk_mover::way way, std::uint64_t bytes_per_second) {
  duration alone{};
  for (int i = 0; i < 10; ++i) alone = co_await time_a_small_call(mover);
  int moving = 2;
  auto move = [&]() -> task<> {
    task<result<void>> large = (mover.*way)();
    const result<void> moved = co_await large;
    --moving;
    must(moved);
  };
  duration slowest{};
  auto keep_calling = [&]() -> task<> {
    while (moving > 0) {
      const duration took = co_await time_a_small_call(mover);
      slowest = std::max(slowest, took);
    }
  };
  auto all = when_all(move(), move(), keep_calling());
  co_await all;
  // A second connection would take as long as one call alone, since links share no bandwidth. On a
  // narrow link there must also be time for a piece of the large ones.
  const duration allowed =
      (3 * alone) + (duration{1s} * (256 * 1024) / static_cast<duration::rep>(bytes_per_second));
  CHECK(slowest / 1us <= allowed / 1us);
}

void check_calls_beside(ways all, std::size_t size, const simulation_options& link,
                        std::span<const device_profile> profiles) {
  INFO(size, " bytes at ", link.bytes_per_second, " a second");
  for_each_way(all, link, profiles, [size](const simulation_options& fabric, bulk_mover::way way) {
    bulk_mover{fabric, size}.run(call_beside, way, fabric.bytes_per_second);
  });
}

TEST_CASE("a small call does not wait for the large ones on its connection") {
  const ways messages{{"request", &bulk_mover::by_request}, {"reply", &bulk_mover::by_reply}};
  const ways writes{{"granted WRITE", &bulk_mover::by_granted_write}};
  constexpr simulation_options narrow{.longest_delay = 1ms, .bytes_per_second = 16 * mib};
  constexpr std::array roce{device_profile::roce};
  constexpr std::array iwarp{device_profile::iwarp};
  check_calls_beside(messages, 2 * mib, narrow, every_profile);
  check_calls_beside(messages, 4 * mib, long_and_wide, iwarp);
  // Long enough for a window that grows too far to show it.
  check_calls_beside(messages, 64 * mib / one_trial_in, long_and_wide, roce);
  // On iWARP a WRITE completes once TCP has it, so what TCP queues is out of the channel's sight.
  check_calls_beside(writes, 2 * mib, narrow, roce);
  check_calls_beside(writes, 64 * mib / one_trial_in, long_and_wide, roce);
}

task<> follow_a_slow_write() {
  channel_listener door = must(co_await channel::listen("sim://server"));
  channel_pair link = co_await channels_to(door, {});
  co_await check_order_behind_a_write(link, (2 * mib) + 1000);
}

TEST_CASE("on a slow link, nothing overtakes a large WRITE of the same channel") {
  simulation_options fabric = one_mib_a_second;
  for (; fabric.seed < 12; fabric.seed += one_trial_in) {
    CAPTURE(fabric.seed);
    fabric.profile = every_profile[fabric.seed % every_profile.size()];
    simulation{fabric}.run(follow_a_slow_write());
  }
}

}  // namespace
}  // namespace adverb::test
