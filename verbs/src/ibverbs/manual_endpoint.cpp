#include <adverb/verbs/internal/manual_endpoint.hpp>

namespace adverb::detail {

result<ibv_qp*> manual_endpoint::create_queue_pair(const queue_pair_parents& parents,
                                                   ibv_qp_init_attr& attributes,
                                                   endpoint_observer& observer) {
  observer_ = &observer;
  return end_.create(parents, attributes);
}

void manual_endpoint::connect(const queue_pair_options& options, const queue_pair_address& peer) {
  removals_ = removal_watch::share();
  info.peer_serves_reads = peer.incoming_reads > 0;
  modifying_.start([this, options, peer] { outcome_ = end_.connect(options, peer); });
}

duration manual_endpoint::give_back_receives() noexcept {
  // One that has never been connected has taken none.
  if (removals_ == counted_ptr<removal_watch>{} || removals_->is_inherited()) return {};
  modifying_.finish();
  ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
  if (ibv_modify_qp(end_.native(), &failed, IBV_QP_STATE) != 0) return {};
  return driver::of(info.local_device).flush_patience;
}

bool manual_endpoint::leave_reactor() noexcept {
  modifying_.mute();
  removals_ = {};
  return true;
}

void manual_endpoint::destroy_queue_pair() noexcept {
  modifying_.finish();
  end_.destroy();
}

}  // namespace adverb::detail
