# Shows Doxygen a header as a user of the library sees it. It keeps the line numbers.

# The internal parts of public headers.
/^namespace detail \{/,/^\}  \/\/ namespace detail/s/.*//
/^namespace qcomm::detail::kit \{/,/^\}  \/\/ namespace qcomm::detail::kit/s/.*//

# Users do not derive from qcomm's classes.
s/^ protected:/ private:/

# Doxygen would leave out this protected member, which some collectives make public.
s/^  using .*::progress;/  void progress();/
