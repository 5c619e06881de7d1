#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <atomic>
#include <memory>

#include "open_device.hpp"

namespace adverb::detail {

/// The driver of a device that libibverbs has opened.
class ibverbs_driver final : public driver {
 public:
  /// It works for as long as `objects` lives.
  static result<std::shared_ptr<driver>> open(ibv_context* context,
                                              const std::shared_ptr<open_device>& objects);

  std::shared_ptr<void> keep_open() noexcept override { return objects_.lock(); }

  result<owned<ibv_pd>> create_domain() override;
  result<owned<ibv_mr>> register_memory(const owned<ibv_pd>& domain, std::span<std::byte> memory,
                                        unsigned native_access) override;
  result<owned<ibv_mr>> register_dma_buf(const owned<ibv_pd>& domain, int descriptor,
                                         std::uint64_t offset, std::span<std::byte> addresses,
                                         unsigned native_access) override;
  result<owned<ibv_mw>> create_window(const owned<ibv_pd>& domain) override;
  result<owned<ibv_comp_channel>> create_channel() override;
  result<owned<ibv_cq>> create_completion_queue(const owned<ibv_comp_channel>& channel,
                                                std::uint32_t depth, void* identity) override;
  result<owned<ibv_srq>> create_shared_receive_queue(const owned<ibv_pd>& domain,
                                                     std::uint32_t depth, void* identity) override;
  result<owned<ibv_qp>> create_queue_pair(const queue_pair_parents& parents,
                                          ibv_qp_init_attr& attributes) override;
  owned<ibv_td> create_thread_domain() override;
  owned<ibv_pd> join(const owned<ibv_pd>& domain, const owned<ibv_td>& thread) override;
  ibv_cq* take_completion_event(ibv_comp_channel& channel) noexcept override;
  std::optional<device_event> take_device_event() noexcept override;

 private:
  /// Fails once the device has been removed, and in a child of `fork`.
  [[nodiscard]] result<std::shared_ptr<open_device>> usable() const;
  /// Also fails if the device takes no region of that size.
  [[nodiscard]] result<std::shared_ptr<open_device>> usable_for_region(std::uint64_t bytes) const;
  void cover_unusable_offset(open_device& objects);

  std::weak_ptr<open_device> objects_;
  ibv_device_attr attributes_{};
  owned<ibv_cq> cover_;
  std::atomic<std::uint16_t> next_vector_ = 0;
};

}  // namespace adverb::detail
