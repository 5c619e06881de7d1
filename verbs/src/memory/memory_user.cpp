#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <algorithm>
#include <set>
#include <utility>

namespace adverb::detail {
namespace {

struct user_index {
  static user_index& of_this_thread() noexcept {
    static thread_local never_destroyed<user_index> index;
    return *index;
  }

  intrusive_list<memory_user> changed;
  /// A user stays here when its requests complete, so a match has to be checked.
  std::set<std::pair<region_name, memory_user*>> filed;
};

}  // namespace

void memory_user::mark_changed() noexcept { user_index::of_this_thread().changed.push_back(*this); }

void memory_user::end_uses() noexcept {
  unlink();
  if (!filed_under_.empty()) file_under({});
}

void memory_user::refile() noexcept {
  note_rare_state("memory user visited");
  unlink();
  std::vector<region_name> names;
  list_regions(names);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  if (names != filed_under_) file_under({names.begin(), names.end()});
}

void memory_user::file_under(std::vector<region_name> names) noexcept {
  auto& filed = user_index::of_this_thread().filed;
  for (const region_name& name : filed_under_) filed.erase({name, this});
  for (const region_name& name : names) filed.emplace(name, this);
  filed_under_ = std::move(names);
}

void memory_user::release(const region_keys& region) noexcept {
  release(region_name::of(&region));
  for (std::size_t i = 0; i < region.by_device.size(); ++i) {
    release(region_name::of(region.domain, i, region.by_device[i].local));
  }
}

void memory_user::release(region_name name) noexcept {
  user_index& index = user_index::of_this_thread();
  // Afresh each time, since one user's end may change or destroy any other.
  for (;;) {
    while (!index.changed.empty()) index.changed.front().refile();
    const auto found = index.filed.lower_bound({name, nullptr});
    if (found == index.filed.end() || found->first != name) return;
    memory_user& user = *found->second;
    user.refile();
    if (!std::ranges::binary_search(user.filed_under_, name)) continue;
    user.end_uses();
    user.on_region_destroyed();
  }
}

}  // namespace adverb::detail
