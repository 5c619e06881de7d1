#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <vector>

namespace adverb::detail::builtin {

/// The built-in device's shared receive queue. A connection moves a receive into its own queue
/// when a message has come, or when its peer says that one is waiting.
class soft_shared_queue final : public ibv_srq, pinned {
 public:
  struct receive {
    std::uint64_t id;
    ibv_sge element;
  };

  /// Waits in line for a receive.
  struct claim : list_node {
    callback<> on_receive_posted;
  };

  soft_shared_queue(std::shared_ptr<ibv_pd> domain, std::uint32_t depth, void* identity)
      : ibv_srq{.context = domain->context, .srq_context = identity, .pd = domain.get()},
        domain_(std::move(domain)),
        depth_(depth) {
    receives_.reserve(depth);
  }

  int post(ibv_recv_wr* first, ibv_recv_wr** refused) noexcept {
    for (*refused = first; *refused != nullptr; *refused = (*refused)->next) {
      if ((*refused)->num_sge != 1) return EINVAL;
      if (receives_.size() == depth_) return ENOMEM;
      receives_.push_back({(*refused)->wr_id, *(*refused)->sg_list});
    }
    while (!receives_.empty() && !claims_.empty()) claims_.pop_front().on_receive_posted();
    return 0;
  }

  /// How many one connection may set aside, so that no one peer can hold them all.
  [[nodiscard]] std::uint32_t most_claims() const noexcept {
    return std::clamp(depth_ / 16, 1U, 8U);
  }

  /// If there is none, `waiting` hears when there is.
  std::optional<receive> take(claim& waiting) noexcept {
    if (receives_.empty()) {
      if (!waiting.linked()) claims_.push_back(waiting);
      return std::nullopt;
    }
    const receive taken = receives_.back();
    receives_.pop_back();
    return taken;
  }

 private:
  std::shared_ptr<ibv_pd> domain_;
  std::uint32_t depth_;
  std::vector<receive> receives_;
  intrusive_list<claim> claims_;
};

}  // namespace adverb::detail::builtin
