#pragma once

#include <adverb/net/rail_options.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <string>
#include <vector>

namespace adverb::detail::transfers {

/// `rail_options` that own what the caller's pointed to.
class rail_settings {
 public:
  rail_settings(protection_domain its_domain, const rail_options& options);

  result<void> check() const;

  /// These point into this object. A rail's channel has a domain of its own, so only a peer that
  /// has been given a ticket gets a queue pair that can reach pages.
  [[nodiscard]] channel_options for_channel() const noexcept;
  [[nodiscard]] queue_pair_options for_queue_pair() const noexcept;

  protection_domain domain;
  std::vector<socket_address> sources;
  duration stall_limit;
  duration give_up_after;

 private:
  channel_options channel_;
  std::string devices_;
  std::string gid_;
};

}  // namespace adverb::detail::transfers
