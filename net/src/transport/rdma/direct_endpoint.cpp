#include "direct_endpoint.hpp"

#include <adverb/verbs/internal/manual_endpoint.hpp>

#include <string>
#include <utility>
#include <vector>

namespace adverb::detail {
namespace {

connection_info describe_direct(const link_ends& ends, const manual_end& own, role side) {
  const auto as_rdma = [](const std::string& name) {
    return fmt::format("{}{}", transport::rdma, name.substr(name.find(':')));
  };
  return {own.port().device, side, transport::rdma, as_rdma(ends.local_address),
          as_rdma(ends.peer_address)};
}

/// The handshake is `connect`, `accept` and `ready`, and each end is in RTS before it answers. The
/// socket then stays open and silent, so that its end tells of the peer's.
class direct_endpoint final : public manual_endpoint {
 public:
  direct_endpoint(connection_info known, manual_end own, std::unique_ptr<byte_link>& link,
                  const setup_message& request) noexcept
      : manual_endpoint(std::move(known), std::move(own)),
        link_(std::move(link)),
        remote_port_(request.port),
        peer_(request.address),
        is_unanswered_(info.side == role::accepting) {}

  ~direct_endpoint() override {
    reject_if_unanswered();
    destroy_queue_pair();
  }

  result<void> establish(const queue_pair_options& options,
                         std::span<const std::byte> private_data) override {
    if (is_unanswered_ && link_->hung_up()) {
      return error{errc::disconnected}.with_cause("the peer left during the handshake");
    }
    options_ = options;
    private_data_.assign(private_data.begin(), private_data.end());
    link_->start(callback<>::to<&direct_endpoint::on_link_ready>(this));
    if (info.side == role::connecting) return send(setup_kind::connect, setup_kind::accept);
    connect(options_, peer_);
    return {};
  }

  void reject(std::span<const std::byte> private_data) noexcept override {
    if (!std::exchange(is_unanswered_, false)) return;
    const setup_message refusal{.kind = setup_kind::reject, .private_data = private_data};
    // If the link has failed, nobody listens.
    static_cast<void>(write_whole(*link_, refusal.encode()));
  }

  /// A client whose device the program's domain lacks may still come by another transport.
  void refuse_if_short(const error& failure) noexcept override {
    if (failure == errc::no_device) reject(ban_notice());
    endpoint::refuse_if_short(failure);
  }

  duration give_back_receives() noexcept override {
    const duration patience = manual_endpoint::give_back_receives();
    reject({});
    link_.reset();
    return patience;
  }

  bool leave_reactor() noexcept override {
    reject_if_unanswered();
    link_->stop();
    return manual_endpoint::leave_reactor();
  }

 private:
  result<void> send(setup_kind kind, std::optional<setup_kind> answer) {
    expected_ = answer;
    setup_message message{kind};
    if (kind == setup_kind::connect) message.port = remote_port_;
    if (kind != setup_kind::ready) {
      message.address = own_end().address(options_);
      message.private_data = private_data_;
    }
    return write_whole(*link_, message.encode());
  }

  void on_connected(const result<void>& outcome) noexcept override {
    if (has_failed_) return;
    if (!outcome) return fail(outcome.error());
    const bool accepts = std::exchange(is_unanswered_, false);
    const result<void> sent =
        accepts ? send(setup_kind::accept, setup_kind::ready) : send(setup_kind::ready, {});
    if (!sent) return fail(sent.error());
    if (!accepts) observer().on_established();
  }

  void on_link_ready() noexcept try {
    while (!has_failed_) {
      const result<std::optional<setup_message>> next = reader_.read(*link_);
      if (!next) return fail(next.error());
      if (!*next) return;
      take(**next);
    }
  } catch (const std::bad_alloc&) {
    fail(out_of_memory());
  }

  void take(const setup_message& message) {
    const std::optional<setup_kind> expected = std::exchange(expected_, std::nullopt);
    if (expected == setup_kind::accept && message.kind == setup_kind::reject) {
      return fail(explain_rejection_data(message.private_data));
    }
    if (message.kind != expected) {
      return fail(
          error{errc::protocol_violation}.with_cause("the peer's handshake is out of order"));
    }
    if (message.kind == setup_kind::ready) return observer().on_established();
    info.peer_private_data.assign(message.private_data.begin(), message.private_data.end());
    connect(options_, message.address);
  }

  void fail(const error& reason) noexcept {
    has_failed_ = true;
    refuse_if_short(reason);
    // A failure of one client's path or handshake must not look like one of the listener's.
    const bool concerns_peer = info.side == role::accepting && reason != errc::out_of_resources;
    if (concerns_peer) is_unanswered_ = false;
    observer().on_failure(concerns_peer ? reason.with_code(errc::disconnected) : reason);
  }

  std::unique_ptr<byte_link> link_;
  std::uint8_t remote_port_;
  queue_pair_address peer_;  ///< At the end that accepts.
  bool is_unanswered_;
  bool has_failed_ = false;
  std::optional<setup_kind> expected_;
  queue_pair_options options_;
  std::vector<std::byte> private_data_;
  setup_reader reader_;
};

}  // namespace

std::unique_ptr<endpoint> make_direct_client(link_ends ends, manual_end own,
                                             std::uint8_t remote_port) {
  connection_info info = describe_direct(ends, own, role::connecting);
  return std::make_unique<direct_endpoint>(std::move(info), std::move(own), ends.link,
                                           setup_message{setup_kind::connect, remote_port});
}

std::unique_ptr<endpoint> make_direct_server(link_ends&& ends, manual_end own,
                                             const setup_message& request) {
  connection_info info = describe_direct(ends, own, role::accepting);
  info.peer_private_data.assign(request.private_data.begin(), request.private_data.end());
  return std::make_unique<direct_endpoint>(std::move(info), std::move(own), ends.link, request);
}

}  // namespace adverb::detail
