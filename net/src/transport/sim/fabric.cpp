#include "fabric.hpp"

#include "cable.hpp"

namespace adverb::detail {
namespace {

constinit thread_local sim::fabric* this_thread_fabric = nullptr;

}  // namespace

result<void> check_simulation_scope(std::optional<transport> way) {
  const bool simulated = way == transport::sim;
  if (simulated == (this_thread_fabric != nullptr)) return {};
  return error{errc::no_device}.with_cause(simulated
                                               ? "sim:// works only inside an adverb::simulation"
                                               : "a simulation has only sim:// addresses");
}

task<result<std::unique_ptr<endpoint>>> reach_by_sim(std::string name) {
  co_return this_thread_fabric->connect(name);
}

result<std::unique_ptr<acceptor>> listen_by_sim(const std::string& name, accept_queue& arrivals) {
  return this_thread_fabric->listen(name, arrivals);
}

namespace sim {

/// Its listener closes with the reactor at the latest, and so before the fabric goes.
class fabric::sim_acceptor final : public link_greeter {
 public:
  sim_acceptor(fabric& owner, std::string name, accept_queue& arrivals)
      : link_greeter(arrivals), owner_(owner), name_(std::move(name)) {
    owner_.listeners_.emplace(name_, this);
  }
  ~sim_acceptor() override { owner_.listeners_.erase(name_); }

  void admit() noexcept override {}

 private:
  fabric& owner_;
  std::string name_;
};

fabric::fabric(const simulation_options& options, random_source& random) noexcept
    : options_(options), random_(random) {
  this_thread_fabric = this;
}

fabric::~fabric() {
  // A connection request may outlive the simulation, and must find its link dead.
  for (cable& each : cables_) each.abandon();
  this_thread_fabric = nullptr;
}

result<std::unique_ptr<acceptor>> fabric::listen(const std::string& name, accept_queue& arrivals) {
  if (listeners_.contains(name)) return error{errc::address_in_use};
  return std::make_unique<sim_acceptor>(*this, name, arrivals);
}

result<std::unique_ptr<endpoint>> fabric::connect(const std::string& name) {
  const auto found = listeners_.find(name);
  if (found == listeners_.end() || !found->second->queue_has_room() || !found->second->can_greet())
    return error{errc::refused};
  const auto between = make_counted<cable>(name, options_, random_);
  cables_.push_back(*between);
  if (const auto silence = silent_until_.find(name); silence != silent_until_.end())
    between->silence_until(silence->second);

  const std::string server = "sim://" + name;
  const std::string client = fmt::format("{}#{}", server, ++connections_);
  found->second->greet({between->plug(role::accepting), transport::sim, server, client});
  return make_connecting_endpoint(
      device::builtin(), {between->plug(role::connecting), transport::sim, client, server});
}

void fabric::cut(std::string_view name) noexcept {
  for (cable& each : cables_) {
    if (each.listener() == name) each.cut();
  }
}

void fabric::partition(std::string_view name, duration length) {
  const time_point until = silent_until_[std::string{name}] = deadline_after(length);
  for (cable& each : cables_) {
    if (each.listener() == name) each.silence_until(until);
  }
}

}  // namespace sim
}  // namespace adverb::detail
