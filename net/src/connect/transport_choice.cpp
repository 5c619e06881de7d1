#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/verbs/internal/port_scan.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>

#include "address_race.hpp"
#include "dialer.hpp"

namespace adverb::detail {
namespace {

class transport_choice {
 public:
  explicit transport_choice(dialer& caller) noexcept : caller_(caller) {}

  task<result<void>> run(const address& peer) {
    const auto candidates = co_await caller_.candidates_for(peer);
    if (!candidates) co_return candidates.error();
    address_race<inquiry> race{inquire_by_tcp, setup_};
    result<inquiry> asked = co_await race.run(*candidates);
    if (!asked) co_return asked.error();
    const transport_list& listed = asked->listed;
    const socket_address& ip = race.winner();
    if (listed.ports.empty()) asked->socket.close();
    const closed_in_child parents_only{asked->socket};

    if (is_open(transport::rdma, listed.ports.empty() ? listed.no_rdma : absence::none)) {
      const result<void> outcome = co_await call_by_rdma(*asked, ip);
      if (is_answer(outcome)) co_return outcome;
      pass_over(transport::rdma, describe(outcome.error()));
    }
    if (is_open(transport::shm, listed.no_shm)) {
      const std::string over_shm = "shm://" + listed.shm_name;
      // A listener that is stuck must leave time for the transport after it.
      const result<void> outcome = co_await with_timeout(
          caller_.time_left() / 2, caller_.call_by_scheme(address::parse(over_shm)));
      if (is_answer(outcome)) co_return outcome;
      pass_over(
          transport::shm,
          outcome == errc::refused
              ? "the listener is on another host, in another network namespace or another user's"
              : describe(outcome.error()));
    }
    if (!is_open(transport::tcp, listed.no_tcp ? absence::not_allowed : absence::none)) {
      co_return error{rdma_failure_.value_or(errc::no_device)}.with_cause(
          "no transport is left ({})", caller_.passed_over);
    }
    const std::string over_tcp = with_scheme(transport::tcp, ip);
    const result<void> outcome = co_await caller_.call_by_scheme(address::parse(over_tcp));
    const bool expected_rdma =
        rdma_failure_ || (listed.has_rdma_device && setup_.fabric->allows(transport::rdma));
    if (outcome && expected_rdma && !ip.is_loopback()) co_await log_fallback(over_tcp);
    co_return outcome;
  }

 private:
  /// Over the inquiry's connection if that can be done, and else by rdma_cm.
  task<result<void>> call_by_rdma(inquiry& asked, socket_address ip) {
    const transport_list& listed = asked.listed;
    const bool has_cm = listed.no_rdma == absence::none;
    std::optional<error> failure;
    for (const bool by_cm : {listed.prefers_cm, !listed.prefers_cm}) {
      if (by_cm ? !has_cm : listed.ports.empty()) continue;
      task<result<void>> attempt = by_cm
                                       ? call_by_cm(ip.with_port(listed.rdma_port), listed.identity)
                                       : call_directly(asked);
      const result<void> outcome = co_await attempt;
      if (is_answer(outcome)) co_return outcome;
      if (!by_cm) asked.socket.close();
      if (!failure || *failure == errc::no_device) failure = outcome.error();
    }
    asked.socket.close();
    rdma_failure_ = failure->code();
    co_return *failure;
  }

  task<result<void>> call_directly(inquiry& asked) {
    result<std::unique_ptr<endpoint>> reached =
        co_await with_timeout(caller_.time_left() / 3 * 2, reach_directly(asked, setup_));
    if (!reached) co_return reached.error();
    // The path works and TCP loses nothing, so only the listener can be slow, on any transport.
    task<result<void>> finishing = caller_.finish(std::move(*reached));
    co_return co_await finishing;
  }

  /// A fabric that drops packets must leave time for the transports after it.
  task<result<void>> call_by_cm(socket_address at, std::optional<listener_identity> identity) {
    const std::string where = with_scheme(transport::rdma, at);
    result<void> outcome;
    if (identity && setup_.fabric->checks_identity) {
      outcome = co_await check_cm_identity(at, *identity, setup_);
      if (!outcome) co_return outcome;
    } else {
      // The kernel resends a lost request only after four to six seconds.
      outcome = co_await with_timeout(caller_.time_left() / 8,
                                      caller_.call_by_scheme(address::parse(where)));
      if (outcome != errc::timed_out) co_return outcome;
    }
    co_return co_await with_timeout(caller_.time_left() / 4 * 3,
                                    caller_.call_by_scheme(address::parse(where)));
  }

  /// Whether no other transport is to have a try.
  [[nodiscard]] bool is_answer(const result<void>& outcome) const noexcept {
    return outcome || outcome == errc::cancelled || outcome == errc::rejected ||
           (outcome == errc::timed_out && caller_.unprepared);
  }

  /// Whether both ends allow it and have it. If not, notes why.
  bool is_open(transport way, absence why_not) {
    if (!setup_.fabric->allows(way)) {
      pass_over(way, setup_.fabric->explain_ban());
    } else if (why_not != absence::none) {
      pass_over(way, explain(why_not));
    }
    return setup_.fabric->allows(way) && why_not == absence::none;
  }

  void pass_over(transport way, std::string_view reason) {
    caller_.passed_over +=
        fmt::format("{}{}: {}", caller_.passed_over.empty() ? "" : "; ", way, reason);
  }

  static std::string describe(const error& failure) {
    return failure.with_operation("").with_peer("").with_remedy("").message();
  }

  task<void> log_fallback(const std::string& peer) {
    if (!host_may_have_rdma()) co_return;
    const result<std::vector<device>> devices = co_await off_reactor(&list_rdma_devices);
    if (!devices || devices->empty()) co_return;
    log(error{errc::unreachable, "use RDMA with"}
            .with_peer(peer)
            .with_cause("both ends have it, but the connection fell back to TCP ({})",
                        caller_.passed_over)
            .with_remedy(
                "adverb-info shows each end's ports; ADVERB_TRANSPORTS=rdma forbids this"));
  }

  dialer& caller_;
  const queue_pair_setup& setup_ = caller_.setup;
  std::optional<errc> rdma_failure_;  ///< If it was tried.
};

}  // namespace

task<result<void>> call_by_best_transport(dialer& caller, const address& peer) {
  transport_choice choice{caller};
  co_return co_await choice.run(peer);
}

}  // namespace adverb::detail
