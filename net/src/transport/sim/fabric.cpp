#include "fabric.hpp"

#include <adverb/runtime/sleep.hpp>

#include <algorithm>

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
  return this_thread_fabric->connect(std::move(name));
}

result<std::unique_ptr<acceptor>> listen_by_sim(const std::string& name, accept_queue& arrivals) {
  return this_thread_fabric->listen(name, arrivals);
}

namespace sim {

/// Its listener closes with the reactor at the latest, and so before the fabric goes.
class fabric::sim_acceptor final : public link_greeter {
 public:
  sim_acceptor(listener_entry& entry, accept_queue& arrivals)
      : link_greeter(arrivals), entry_(entry) {
    entry_ = {this, arrivals.node};
  }
  ~sim_acceptor() override { entry_.acceptor = nullptr; }

  void admit() noexcept override {}

 private:
  listener_entry& entry_;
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
  listener_entry& entry = listeners_[name];
  if (entry.acceptor != nullptr) return error{errc::address_in_use};
  return std::make_unique<sim_acceptor>(entry, arrivals);
}

task<result<std::unique_ptr<endpoint>>> fabric::connect(std::string name) {
  promise_base* const self = co_await this_promise{};
  const node_id client = self->adverb_stop_state().node;
  for (;;) {
    if (has_crashed(client)) co_return error{errc::unreachable}.with_cause("this node has crashed");
    const auto found = listeners_.find(name);
    const listener_entry server = found != listeners_.end() ? found->second : listener_entry{};
    link_names names{name_of(client), name_of(server.owner), name};
    if (server.acceptor != nullptr && !has_crashed(server.owner) &&
        server.acceptor->queue_has_room() && server.acceptor->can_greet()) {
      co_return add_link(std::move(names), *server.acceptor);
    }
    // Not even a refusal crosses a partition.
    const time_point healed = end_of_silence(names);
    if (healed <= now()) co_return error{errc::refused};
    const result<void> waited = co_await sleep_for(healed - now());
    if (!waited) co_return waited.error();
  }
}

std::unique_ptr<endpoint> fabric::add_link(link_names names, sim_acceptor& server) {
  const std::string listener = "sim://" + names.listener;
  const std::string client =
      fmt::format("sim://{}#{}", names.client_node.empty() ? names.listener : names.client_node,
                  ++connections_);
  simulation_options own = options_;
  if (const auto set = bandwidths_.find(names.listener); set != bandwidths_.end())
    own.bytes_per_second = set->second;
  const auto between = make_counted<cable>(std::move(names), own, random_);
  cables_.push_back(*between);
  between->silence_until(end_of_silence(between->names()));
  server.greet({between->plug(role::accepting), transport::sim, listener, client});
  return make_connecting_endpoint(
      device::builtin(), {between->plug(role::connecting), transport::sim, client, listener});
}

// Nodes

node& fabric::node_named(const std::string& name) {
  if (node* const known = find_node(name)) return *known;
  return nodes_.emplace_back(name, static_cast<node_id>(nodes_.size() + 1));
}

node* fabric::find_node(std::string_view name) noexcept {
  const auto found = std::ranges::find(nodes_, name, &node::name);
  return found != nodes_.end() ? &*found : nullptr;
}

std::string fabric::name_of(node_id id) const {
  return id == node_id::none ? "" : nodes_[static_cast<std::size_t>(id) - 1].name();
}

bool fabric::has_crashed(node_id id) const noexcept {
  return id != node_id::none && nodes_[static_cast<std::size_t>(id) - 1].has_crashed();
}

// Faults

void fabric::cut(const link_selector& links) noexcept {
  for (cable& each : cables_) {
    if (links.selects(each.names())) each.cut();
  }
}

void fabric::partition(link_selector links, duration length) {
  const time_point until = deadline_after(length);
  for (cable& each : cables_) {
    if (links.selects(each.names())) each.silence_until(until);
  }
  std::erase_if(silences_, [](const silence& each) { return each.until <= now(); });
  silences_.push_back({std::move(links), until});
}

time_point fabric::end_of_silence(const link_names& link) const noexcept {
  time_point end;
  for (const silence& each : silences_) {
    if (each.links.selects(link)) end = std::max(end, each.until);
  }
  return end;
}

void fabric::crash(node& victim, duration downtime) noexcept {
  for (cable& each : cables_) {
    if (each.names().client_node == victim.name()) each.kill(role::connecting);
    if (each.names().server_node == victim.name()) each.kill(role::accepting);
  }
  victim.crash(downtime);
}

}  // namespace sim
}  // namespace adverb::detail
