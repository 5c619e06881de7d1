#pragma once

#include <adverb/verbs/internal/driver.hpp>

#include <atomic>
#include <cstdint>
#include <memory>

#include "connection_context.hpp"
#include "requester.hpp"

namespace adverb::detail::builtin {

inline constexpr std::uint32_t max_message_bytes = 1U << 30U;
inline constexpr std::uint32_t max_inline_bytes = 256;

/// The built-in device: reliable-connection verbs in software, over any `byte_link`. It is as
/// strict as hardware, so that a program that works on it holds no surprise for a real device.
class builtin_driver : public driver {
 public:
  builtin_driver();

  result<owned<ibv_pd>> create_domain() override;
  result<owned<ibv_mr>> register_memory(const owned<ibv_pd>& domain, std::span<std::byte> memory,
                                        unsigned native_access) override;
  result<owned<ibv_mw>> create_window(const owned<ibv_pd>& domain) override;
  /// Its send queue moves only as the peer's reactor acknowledges, which a window need not wait
  /// for.
  bool try_change_window(const ibv_send_wr& request) noexcept override;
  result<owned<ibv_comp_channel>> create_channel() override;
  result<owned<ibv_cq>> create_completion_queue(const owned<ibv_comp_channel>& channel,
                                                std::uint32_t depth, void* identity) override;
  result<owned<ibv_srq>> create_shared_receive_queue(const owned<ibv_pd>& domain,
                                                     std::uint32_t depth, void* identity) override;
  ibv_cq* take_completion_event(ibv_comp_channel& channel) noexcept override;
  /// A connection's failure reaches its owner through its endpoint, and an overrun through a poll.
  std::optional<device_event> take_device_event() noexcept override { return std::nullopt; }

  [[nodiscard]] std::uint32_t next_queue_pair_number() noexcept { return ++queue_pairs_made_; }
  /// The capacity that a queue pair gets.
  [[nodiscard]] virtual ibv_qp_cap grant(ibv_qp_cap wanted) const noexcept { return wanted; }
  [[nodiscard]] virtual std::unique_ptr<requester> make_requester(connection_context& connection,
                                                                  const ibv_qp_cap& capacity) const;

 private:
  virtual void draw_key(std::uint32_t& key) noexcept;

  ibv_context native_{};
  std::atomic<std::uint32_t> queue_pairs_made_ = 0;
};

}  // namespace adverb::detail::builtin
