// The calls of `queue_pair` for a program that exchanges addresses by itself.

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/manual_endpoint.hpp>
#include <adverb/verbs/internal/port_scan.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <algorithm>

#include "queue/queue_pair_state.hpp"

namespace adverb {
namespace detail {
namespace {

std::string describe_address(const queue_pair_address& address) {
  if (address.lid != 0) return fmt::format("LID {} QPN {}", address.lid, address.number);
  return fmt::format("GID {} QPN {}", address.gid, address.number);
}

class program_endpoint final : public manual_endpoint {
 public:
  explicit program_endpoint(const manual_end& end) noexcept
      : manual_endpoint({end.port().device, role::connecting, transport::rdma}, end) {}

  /// Null if `connection` is another kind, or has ended.
  static program_endpoint* of(queue_pair_state& connection) noexcept {
    return dynamic_cast<program_endpoint*>(connection.live_endpoint());
  }

  using manual_endpoint::own_end;

  [[nodiscard]] result<void> check_ready() const override {
    if (peer) return {};
    return error{errc::invalid_state}.with_cause("it needs connect(), not establish()");
  }

  result<void> establish(const queue_pair_options& options,
                         std::span<const std::byte> /*private_data*/) override {
    connect(options, *peer);
    return {};
  }

  void reject(std::span<const std::byte> /*private_data*/) noexcept override {}

  std::optional<queue_pair_address> peer;

 private:
  void on_connected(const result<void>& outcome) noexcept override {
    outcome ? observer().on_established() : observer().on_failure(outcome.error());
  }
};

error why_not_manual(queue_pair_state& connection) {
  if (const result<void> healthy = connection.status().health(); !healthy) return healthy.error();
  return error{errc::invalid_state}.with_cause("it was not made by queue_pair::create");
}

result<rdma_port> choose_port(const device& on, const queue_pair_setup& setup, unsigned node) {
  const result<port_scan> found = port_scan::take(*setup.fabric, node);
  if (!found) return found.error();
  if (found->mismatch) return *found->mismatch;
  const std::optional<socket_address>& source = setup.options.source;
  std::vector<std::string> others;
  for (const rdma_port& port : found->ports) {
    if (port.device == on && (!source || gid_of(*source) == port.gid)) return port;
    others.push_back(fmt::format("{} on {}:{}", port.gid, port.device.name(), port.number));
  }
  return error{errc::no_device}
      .with_cause("it has no active port with a GID that the options allow")
      .with_remedy(others.empty() ? "adverb-info says what is wrong"
                                  : fmt::format("they allow {}", fmt::join(others, ", ")));
}

task<result<queue_pair>> create_manual(device on, queue_pair_setup setup) {
  const auto with_context = [&on](const error& failure) {
    return failure.with_operation("create a queue pair on").with_peer(on.name());
  };
  if (const result<void> valid = setup.check(); !valid) co_return with_context(valid.error());
  if (!setup.fabric->allows(transport::rdma)) {
    co_return with_context(error{errc::invalid_argument}.with_cause("that needs rdma, but {}",
                                                                    setup.fabric->explain_ban()));
  }
  if (!on.capabilities().manual_connections) {
    co_return with_context(error{errc::unsupported}
                               .with_cause("only InfiniBand and RoCE connect by address")
                               .with_remedy("use connect and listen"));
  }
  const unsigned node = numa_node_of_this_thread();
  const auto choose = [&] { return choose_port(on, setup, node); };
  const result<rdma_port> port = co_await off_reactor(choose);
  if (!port) co_return with_context(port.error());

  auto own = std::make_unique<program_endpoint>(manual_end{*port, *setup.fabric});
  own->info.local_address = fmt::format("{}:{}", on.name(), port->number);
  task<result<queue_pair>> making = make_queue_pair_off_reactor(std::move(own), setup);
  result<queue_pair> made = co_await making;
  if (!made) co_return with_context(made.error());
  co_return made;
}

result<void> check_peer(const rdma_port& own, const queue_pair_address& peer) {
  const error invalid{errc::invalid_address};
  if (own.gid_type == IBV_GID_TYPE_IB) {
    if (peer.lid == 0) return invalid.with_cause("on InfiniBand the peer needs a LID");
  } else if (peer.gid == rdma_gid{}) {
    return invalid.with_cause("on RoCE the peer needs a GID");
  } else if (own.gid_type == IBV_GID_TYPE_ROCE_V2 && is_ipv4(own.gid) != is_ipv4(peer.gid)) {
    return invalid.with_cause("this end's GID, {}, is of the other IP version", own.gid);
  }
  return check_ranges(peer);
}

task<result<void>> connect_manual(counted_ptr<queue_pair_state> connection,
                                  queue_pair_address peer) {
  const auto with_context = [&peer](const error& failure) {
    return failure.with_operation("connect to").with_peer(describe_address(peer));
  };
  program_endpoint* const own = program_endpoint::of(*connection);
  if (own == nullptr) co_return with_context(why_not_manual(*connection));
  if (own->peer) co_return with_context(error{errc::invalid_state}.with_cause("it has a peer"));
  const result<void> valid = check_peer(own->own_end().port(), peer);
  if (!valid) co_return with_context(valid.error());
  connection->status().name_peer(describe_address(peer));
  task<result<void>> establishing = queue_pair_state::establish(connection, {});
  own->peer = peer;
  co_return co_await establishing;
}

}  // namespace
}  // namespace detail

task<result<queue_pair>> queue_pair::create(const adverb::device& on,
                                            const queue_pair_options& options) {
  return detail::or_out_of_memory("create a queue pair", [&] {
    return detail::create_manual(on, detail::queue_pair_setup{options});
  });
}

result<queue_pair_address> queue_pair::address() const {
  const detail::program_endpoint* const own = detail::program_endpoint::of(*state_.share());
  if (own != nullptr) return own->own_end().address(state_->options());
  return detail::why_not_manual(*state_.share()).with_operation("get a queue pair's address");
}

task<result<void>> queue_pair::connect(const queue_pair_address& peer) {
  return detail::or_out_of_memory("connect",
                                  [&] { return detail::connect_manual(state_.share(), peer); });
}

}  // namespace adverb
