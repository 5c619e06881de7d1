#include <adverb/net/address.hpp>
#include <adverb/net/simulation.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>

#include <fmt/format.h>

#include "transport/sim/cable.hpp"
#include "transport/sim/fabric.hpp"

namespace adverb {

class detail::simulated_world : pinned {
 public:
  explicit simulated_world(const simulation_options& options)
      : options_(options),
        quirks_(std::make_shared<device_quirks>(
            device_quirks{.random = random_source{options.seed},
                          .like_iwarp = options.profile == device_profile::iwarp,
                          .minimal_nic = options.profile == device_profile::minimal_nic,
                          .refuses_one_post_in = options.faults.refused_post,
                          .fails_one_registration_in = options.faults.failed_registration})) {}

  void run(task<void> work) {
    watchdog_.start(deadline_after(options_.time_limit));
    std::exception_ptr thrown;
    try {
      reactor_.run(std::move(work));
    } catch (...) {
      thrown = std::current_exception();
    }
    watchdog_.cancel();
    // What the stop request made the tasks throw would only hide the cause.
    if (const std::optional<error> stuck = std::exchange(stuck_, std::nullopt))
      throw exception{*stuck};
    if (thrown) std::rethrow_exception(thrown);
  }

  [[nodiscard]] sim::fabric& fabric() noexcept { return fabric_; }
  [[nodiscard]] random_source& random() noexcept { return quirks_->random; }

  /// Addresses that must be known by the end of the run.
  std::vector<std::string> partitioned;

 private:
  void on_stuck() {
    // They would never end, and a task can't be destroyed before that.
    if (stuck_)
      abort_on_broken_precondition(
          stuck_->with_remedy("and a stop request did not end them").message().c_str(),
          std::source_location::current());
    const std::vector<outstanding_operation> waiting = reactor_.outstanding();
    stuck_ = error{errc::timed_out, "simulate"}
                 .with_cause("with seed {}, every task is stuck:\n  {}", options_.seed,
                             fmt::join(waiting, "\n  "))
                 .with_attachment(waiting);
    reactor_.request_stop();
    watchdog_.start(deadline_after(options_.time_limit));
  }

  simulation_options options_;
  std::shared_ptr<device_quirks> quirks_;
  std::optional<error> stuck_;
  simulated_device device_{quirks_};
  virtual_time clock_{time_point{std::chrono::hours{1}},
                      callback<>::to<&simulated_device::work_alone>(&device_),
                      callback<>::to<&simulated_world::on_stuck>(this),
                      std::minstd_rand{static_cast<std::uint32_t>(options_.seed)}};
  timer watchdog_{callback<>::to<&simulated_world::on_stuck>(this)};
  sim::fabric fabric_{options_, quirks_->random};
  reactor reactor_{clock_};
};

namespace {

task<void> awaited_at(std::source_location where, task<void> work) {
  detail::promise_base* const self = co_await detail::this_promise{};
  self->adverb_await_site.awaited_at = where;
  co_await work;
}

std::string name_in(std::string_view text, literal operation) {
  const result<address> parsed = address::parse(text);
  if (!parsed) throw exception{parsed.error().with_operation(operation)};
  if (parsed->transport() == transport::sim) return parsed->host();
  throw exception{error{errc::invalid_address, operation}.with_peer(text).with_cause(
      "a simulation has only sim:// addresses")};
}

detail::sim::node& known_node(detail::sim::fabric& fabric, std::string_view text,
                              literal operation) {
  if (detail::sim::node* const found = fabric.find_node(name_in(text, operation))) return *found;
  throw exception{error{errc::invalid_address, operation}.with_peer(text).with_cause(
      "run_node has made no such node")};
}

std::string known_name(detail::sim::fabric& fabric, std::string_view text, literal operation) {
  std::string name = name_in(text, operation);
  if (fabric.has_had_listener(name) || fabric.find_node(name) != nullptr) return name;
  throw exception{error{errc::invalid_address, operation}.with_peer(text).with_cause(
      "no node has that name, and nothing has listened there")};
}

}  // namespace

simulation::simulation(simulation_options options)
    : world_(std::make_unique<detail::simulated_world>(options)) {}

simulation::~simulation() = default;

void simulation::run_watched(task<void> work, std::source_location where) {
  std::exception_ptr thrown;
  try {
    world_->run(awaited_at(where, std::move(work)));
  } catch (...) {
    thrown = std::current_exception();
  }
  // First, since a partition that struck nothing may be why the run failed.
  for (const std::string& each : std::exchange(world_->partitioned, {})) {
    known_name(world_->fabric(), each, "partition");
  }
  if (thrown) std::rethrow_exception(thrown);
}

task<void> simulation::run_node_with(std::string_view node, std::function<task<void>()> main) {
  return world_->fabric().node_named(name_in(node, "run the node")).run(std::move(main));
}

void simulation::crash(std::string_view node, saturating_duration downtime) {
  world_->fabric().crash(known_node(world_->fabric(), node, "crash"), downtime);
}

void simulation::restart(std::string_view node, saturating_duration downtime) {
  known_node(world_->fabric(), node, "restart").restart(downtime);
}

void simulation::cut(std::string_view address) {
  world_->fabric().cut({known_name(world_->fabric(), address, "cut the links of"), std::nullopt});
}

void simulation::partition(std::string_view address, saturating_duration length) {
  world_->fabric().partition({name_in(address, "partition"), std::nullopt}, length);
  world_->partitioned.emplace_back(address);
}

void simulation::partition(std::string_view one, std::string_view other,
                           saturating_duration length) {
  detail::sim::fabric& fabric = world_->fabric();
  detail::sim::link_selector between{known_name(fabric, one, "partition"),
                                     known_name(fabric, other, "partition")};
  // No link joins two listeners, so the fault would have no effect.
  if (fabric.find_node(between.one) == nullptr) known_node(fabric, other, "partition");
  fabric.partition(std::move(between), length);
}

void simulation::set_bandwidth(std::string_view address, std::uint64_t bytes_per_second) {
  world_->fabric().set_bandwidth(name_in(address, "set the bandwidth of"), bytes_per_second);
}

std::uint64_t simulation::random(std::uint64_t limit) noexcept {
  return world_->random().below(limit);
}

}  // namespace adverb
