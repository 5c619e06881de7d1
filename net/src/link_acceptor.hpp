#pragma once

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/detail/watch.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/verbs/detail/builtin_endpoint.hpp>

#include <functional>
#include <list>

#include "transport.hpp"

namespace adverb::detail {

/// Takes the built-in device's peers from a listening socket. It reads the greetings of all new
/// links side by side, so that a silent one holds up no other.
class link_acceptor final : public acceptor {
 public:
  using link_maker = std::function<result<link_ends>(file_descriptor accepted)>;

  link_acceptor(file_descriptor listening, link_maker make_link, listener_inlet& inlet);
  void admit() noexcept override;

 private:
  struct newcomer {
    newcomer(link_acceptor& its_owner, link_ends its_ends);
    void on_ready() noexcept;
    void answer() noexcept;
    void leave() noexcept;

    link_acceptor& owner;
    std::list<newcomer>::iterator place;
    link_ends ends;
    greeting_bytes greeting{};
    std::size_t size = 0;
    timer deadline{callback<>::to<&newcomer::leave>(this)};
  };

  void on_connection(poll_events /*events*/) noexcept { admit(); }

  file_descriptor socket_;
  link_maker make_link_;
  listener_inlet& inlet_;
  std::list<newcomer> newcomers_;
  watch watch_{callback<poll_events>::to<&link_acceptor::on_connection>(this)};
  timer retry_{callback<>::to<&link_acceptor::admit>(this)};
};

}  // namespace adverb::detail
