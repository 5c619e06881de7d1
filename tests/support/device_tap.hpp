#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <vector>

namespace adverb::test {

/// Stands between one queue pair and its device, in the table through which the data path calls
/// any device. There is one at a time, and no other thread may use the device as it comes or goes.
class device_tap : adverb::detail::pinned {
 public:
  struct posted {
    ibv_wr_opcode opcode;
    bool signalled;
    bool inlined;
    bool fenced;
    bool solicited;
  };

  explicit device_tap(const queue_pair& qp);
  ~device_tap();

  /// Keeps the send queue's successful completions from the library, so that it seems stuck.
  void hold_completions() noexcept { holding_ = true; }
  /// Lets the oldest that was held through, if there is one.
  void release_one() noexcept { released_ = held_.empty() ? 0 : 1; }
  void release_all() noexcept { holding_ = false; }
  /// Adds a CQE to those that are held.
  void inject(const ibv_wc& completion) { held_.push_back(completion); }
  [[nodiscard]] std::size_t held() const noexcept { return held_.size(); }

  [[nodiscard]] std::size_t posted_count() const noexcept;
  /// The device's own `ibv_post_send`.
  int forward(ibv_send_wr* first, ibv_send_wr** bad) const;

  /// One chain for each `ibv_post_send`.
  std::vector<std::vector<posted>> chains;
  /// An 's' for each `ibv_post_send`, and an 'r' for each `ibv_post_recv`.
  std::string calls;
  std::size_t refused_posts = 0;
  /// How often the queue pair's completion queue was armed.
  std::size_t armings = 0;

  /// If set, it is called once in place of the device.
  std::function<int(ibv_send_wr* first, ibv_send_wr** bad)> next_post;
  /// If set, it sees each of the queue pair's completions before the library does.
  std::function<void(ibv_wc&)> on_completion;

 private:
  static int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad);
  static int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad);
  static int poll_cq(ibv_cq* queue, int room, ibv_wc* into);
  static int req_notify_cq(ibv_cq* queue, int solicited_only);

  static inline device_tap* current_ = nullptr;

  ibv_qp* qp_;
  ibv_cq* queue_;
  std::uint32_t number_;
  adverb::device device_;
  ibv_context_ops real_;
  std::deque<ibv_wc> held_;
  std::size_t released_ = 0;
  bool holding_ = false;
};

}  // namespace adverb::test
