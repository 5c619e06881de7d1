#pragma once

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>

#include <functional>

#include "link_greeter.hpp"

namespace adverb::detail {

/// Takes the built-in device's peers from a listening socket.
class link_acceptor final : public link_greeter {
 public:
  using link_maker = std::function<result<link_ends>(file_descriptor accepted)>;

  link_acceptor(file_descriptor listening, link_maker make_link, accept_queue& arrivals);
  void admit() noexcept override;

 private:
  void on_connection(poll_events /*events*/) noexcept { admit(); }

  file_descriptor socket_;
  link_maker make_link_;
  watch watch_{callback<poll_events>::to<&link_acceptor::on_connection>(this)};
  timer retry_{callback<>::to<&link_acceptor::admit>(this)};
};

}  // namespace adverb::detail
