#include <adverb/runtime/stop.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <algorithm>
#include <array>

#include "memory/domain_state.hpp"
#include "queue_pair_state.hpp"

namespace adverb::detail {

intrusive_list<queue_pair_state>& queue_pair_state::open_connections() noexcept {
  static thread_local never_destroyed<intrusive_list<queue_pair_state>> connections;
  return *connections;
}

queue_pair_setup::queue_pair_setup(const queue_pair_options& given) : options(given) {
  if (given.receive_queue != nullptr) {
    receive_queue = shared_receive_state::of(*given.receive_queue);
    domain = (*receive_queue)->domain();
  }
  if (given.domain != nullptr) domain = *given.domain;
  options.domain = nullptr;
  options.receive_queue = nullptr;
}

result<void> queue_pair_setup::check() const {
  const std::array rules{
      std::pair{options.send_depth >= 1, "send_depth must be at least 1"},
      std::pair{options.receive_depth >= 1, "receive_depth must be at least 1"},
      std::pair{options.max_elements >= 1 && options.max_elements <= most_elements,
                "max_elements must be from 1 to 16"},
      std::pair{options.bulk_piece_bytes >= 1, "bulk_piece_bytes must be at least 1"},
      std::pair{options.outgoing_reads >= 1, "outgoing_reads must be at least 1"},
      std::pair{options.incoming_reads >= 1, "incoming_reads must be at least 1"},
      std::pair{options.rnr_retry <= rnr_retry_forever, "rnr_retry must be from 0 to 7"},
      // Soft-RoCE takes 7 to mean for ever, and would never notice a dead peer.
      std::pair{options.retry <= 6, "retry must be from 0 to 6"},
      std::pair{options.ack_timeout > duration::zero(), "ack_timeout must be positive"},
      std::pair{options.timeout > duration::zero(), "timeout must be positive"},
      std::pair{options.grace_period >= duration::zero(), "grace_period must not be negative"},
  };
  for (const auto& [holds, rule] : rules) {
    if (!holds) return error{errc::invalid_argument}.with_cause(rule);
  }
  return {};
}

result<void> check_private_data(std::span<const std::byte> data, std::size_t limit) {
  if (data.size() <= limit) return {};
  return error{errc::too_large}.with_cause(
      fmt::format("the private data has {} bytes, and may have {}", data.size(), limit));
}

result<queue_pair> make_queue_pair(std::unique_ptr<endpoint> connection,
                                   const queue_pair_setup& setup) {
  result<protection_domain> domain =
      setup.domain ? *setup.domain : protection_domain::create({&connection->info.local_device, 1});
  if (!domain) return domain.error();
  auto state = make_counted<queue_pair_state>(std::move(connection), *domain, setup.options);
  if (const result<void> opened = state->open(setup.receive_queue); !opened) return opened.error();
  return queue_pair{std::move(state)};
}

queue_pair_state::queue_pair_state(std::unique_ptr<endpoint> connection, protection_domain domain,
                                   const queue_pair_options& options)
    : send_port(callback<>::to<&queue_pair_state::post_sends>(this)),
      info_(connection->info),
      domain_(std::move(domain)),
      options_(options),
      endpoint_(std::move(connection)) {}

result<void> queue_pair_state::open(
    const std::optional<counted_ptr<shared_receive_state>>& receive_queue) {
  const device_capabilities& device = info_.local_device.capabilities();
  const literal operation = set_up_operation(info_.side);
  const auto index = domain_state::of(domain_).index_of(info_.local_device);
  if (!index) {
    return with_context(error{errc::no_device}.with_cause(fmt::format(
                            "the protection domain does not span {}", info_.local_device.name())),
                        operation);
  }
  if (receive_queue) {
    const result<void> fits = (*receive_queue)->check_member(domain_, info_.local_device);
    if (!fits) return with_context(fits.error(), operation);
    options_.receive_depth = 0;
  }
  const std::uint64_t room = std::uint64_t{options_.send_depth} + options_.receive_depth;
  if (std::max(options_.send_depth, options_.receive_depth) > device.max_queue_depth ||
      room > device.max_completion_queue_depth) {
    return with_context(
        error{errc::too_large}.with_cause(fmt::format(
            "{} allows a depth of {} for each queue, and of {} for both", info_.local_device.name(),
            device.max_queue_depth, device.max_completion_queue_depth)),
        operation);
  }
  rules_ = {.domain = &domain_state::of(domain_), .device_index = *index, .capabilities = device};
  options_.outgoing_reads = std::min(options_.outgoing_reads, device.max_outgoing_reads);
  options_.incoming_reads = std::min(options_.incoming_reads, device.max_incoming_reads);
  if (!device.receiver_not_ready_retry) options_.rnr_retry = 0;

  auto attached =
      completion_engine::attach(info_.local_device, *this, static_cast<std::uint32_t>(room));
  if (!attached) return attached.error();
  completions_ = std::move(*attached);
  shared_receives_ = receive_queue;
  if (const result<void> created = create_native(); !created) {
    return with_context(created.error(), operation);
  }
  const std::uint64_t id_base = completions_->id_base();
  number_ = native_->qp_num;
  sends_.open(rules_.limits.send_depth, id_base, number_);
  receives_.open(rules_.limits.receive_depth, id_base | receive_id_bit, number_);
  if (shared_receives_) (*shared_receives_)->add(*this);
  on_shutdown_.enable();
  open_connections().push_back(*this);
  return {};
}

result<void> queue_pair_state::create_native() {
  constexpr std::uint32_t most_inline_bytes = 1024;
  constexpr std::uint32_t inline_step = 16;
  const device_capabilities& device = rules_.capabilities;
  queue_pair_parents parents{rules_.domain->natives[rules_.device_index], completions_->queue(),
                             completions_->queue()};
  if (shared_receives_) {
    parents.receive_completions = (*shared_receives_)->queue();
    parents.shared_receives = (*shared_receives_)->native();
  }
  const std::uint32_t elements = std::min(options_.max_elements, device.max_elements);
  ibv_qp_cap wanted{options_.send_depth, options_.receive_depth, elements, elements,
                    std::min(options_.max_inline_bytes, most_inline_bytes)};
  ibv_qp_init_attr attributes{};
  // No device states how much goes inline. It only refuses a queue pair that asks for more.
  for (;; wanted.max_inline_data = (wanted.max_inline_data - 1) / inline_step * inline_step) {
    attributes = {.qp_context = completions_->identity(),
                  .send_cq = parents.send_completions.get(),
                  .recv_cq = parents.receive_completions.get(),
                  .srq = parents.shared_receives.get(),
                  .cap = wanted,
                  .qp_type = IBV_QPT_RC};
    const result<ibv_qp*> created = endpoint_->create_queue_pair(parents, attributes, *this);
    native_ = created.value_or(nullptr);
    if (created) break;
    if (wanted.max_inline_data == 0) return created.error();
  }
  // Some devices grant less than they were asked for. More than that has no room reserved.
  const ibv_qp_cap& granted = attributes.cap;
  const std::uint32_t max_elements = std::min(
      {elements, granted.max_send_sge, shared_receives_ ? elements : granted.max_recv_sge});
  rules_.limits = {.send_depth = std::min(wanted.max_send_wr, granted.max_send_wr),
                   .receive_depth = std::min(wanted.max_recv_wr, granted.max_recv_wr),
                   .max_elements = max_elements,
                   .max_read_elements = std::min(max_elements, device.max_read_elements),
                   .max_inline_bytes = std::min(wanted.max_inline_data, granted.max_inline_data),
                   .max_message_bytes = device.max_message_bytes};
  return {};
}

task<result<void>> queue_pair_state::establish(counted_ptr<queue_pair_state> self,
                                               std::vector<std::byte> private_data) {
  const role side = self->info_.side;
  const activity doing{set_up_operation(side), &self->info_.peer_address};
  co_await describe_as{doing};
  const auto with_context = [&](const error& failure) {
    return self->with_context(failure, set_up_operation(side));
  };
  if (self->phase_ == phase::establishing || self->phase_ == phase::connected) {
    co_return with_context(error{errc::invalid_state}.with_cause("establish() was called before"));
  }
  result<void> outcome = check_private_data(
      private_data, side == role::connecting ? max_connect_private_data : max_accept_private_data);
  if (!outcome) co_return with_context(outcome.error());

  const bool stopped = co_await stop_requested();
  if (stopped) outcome = error{errc::cancelled};
  // The receives must be with the device before the peer can send.
  self->post_receives();
  if (outcome && self->phase_ == phase::unconnected) {
    self->phase_ = phase::establishing;
    outcome = self->endpoint_->establish(self->options_, private_data);
  }
  if (outcome) outcome = co_await with_timeout(self->options_.timeout, self->settled_.wait());
  // A peer may send and leave before this resumes. Its messages are still worth receiving.
  if (self->was_connected_) co_return {};
  if (!outcome) self->end(outcome.error().with_operation(""));
  co_return with_context(self->status().error());
}

void queue_pair_state::on_established() noexcept {
  info_ = endpoint_->info;
  peer_serves_reads_ = info_.peer_serves_reads;
  was_connected_ = true;
  settled_.set();
  if (phase_ != phase::establishing) return;
  phase_ = phase::connected;
  send_doorbell_.request();
}

void queue_pair_state::on_first_message() noexcept { endpoint_->notice_first_message(); }

}  // namespace adverb::detail
