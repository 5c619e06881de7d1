#pragma once

#include <adverb/net/address.hpp>
#include <adverb/net/connection_request.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "transport/transport.hpp"

namespace adverb::detail {

/// The acceptors behind one address, and the requests that they have taken in.
class listener_state final : public counted {
 public:
  static task<result<counted_ptr<listener_state>>> open(result<address> where,
                                                        queue_pair_setup setup);
  static task<result<connection_request>> take_request(counted_ptr<listener_state> self);

  explicit listener_state(queue_pair_setup setup) : setup_(std::move(setup)) {}

  /// The two halves of `take_request`, which need no memory to wait in. The second gives nothing if
  /// another has taken the request, or it was refused for lack of memory.
  event::wait_operation until_ready() noexcept;
  std::optional<result<connection_request>> try_take_request() noexcept;

  void on_handle_gone() noexcept override { close(); }
  void close() noexcept;
  [[nodiscard]] const std::string& local_address() const noexcept { return local_address_; }
  [[nodiscard]] const std::optional<device>& rdma_device() const noexcept { return rdma_device_; }
  [[nodiscard]] const std::shared_ptr<shortage_log>& shortages() const noexcept {
    return arrivals_.shortages;
  }

 private:
  task<result<void>> bind(const address& where);
  /// Opens the other transports beside a TCP socket.
  task<result<void>> add_alternatives(socket_address bound);
  task<result<void>> add_rdma(socket_address bound);
  /// Registers the domain's memory with the device that peers are likeliest to come to, so that the
  /// first need not wait for that. Fails as no_device if there is none.
  task<result<void>> prepare_device(socket_address bound);
  absence explain_absence(const error& failure) const;
  void close_with_reactor() noexcept;
  error with_context(const error& failure) const;

  queue_pair_setup setup_;
  std::string local_address_;
  std::optional<device> rdma_device_;
  accept_queue arrivals_{.greeting_timeout = setup_.options.timeout};
  std::vector<std::unique_ptr<acceptor>> sources_;
  shutdown_hook on_shutdown_{callback<>::to<&listener_state::close_with_reactor>(this)};
};

}  // namespace adverb::detail
