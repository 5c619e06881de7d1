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
                          .minimal_nic = options.profile == device_profile::grudging,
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
                      callback<>::to<&simulated_world::on_stuck>(this)};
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

}  // namespace

simulation::simulation(simulation_options options)
    : world_(std::make_unique<detail::simulated_world>(options)) {}

simulation::~simulation() = default;

void simulation::run_watched(task<void> work, std::source_location where) {
  world_->run(awaited_at(where, std::move(work)));
}

void simulation::cut(std::string_view address) {
  world_->fabric().cut(address::parse(address).value().host());
}

void simulation::partition(std::string_view address, saturating_duration length) {
  world_->fabric().partition(address::parse(address).value().host(), length);
}

std::uint64_t simulation::random(std::uint64_t limit) noexcept {
  return world_->random().below(limit);
}

}  // namespace adverb
