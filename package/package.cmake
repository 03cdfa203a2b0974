# `cmake --install build`, and the .deb that scripts/package makes. The programs find each other by relative paths, so
# the layout under the prefix is fixed.
set(here ${CMAKE_CURRENT_LIST_DIR})
set(documents share/doc/cordon)

install(TARGETS cordon DESTINATION bin)
get_property(helpers GLOBAL PROPERTY CORDON_HELPERS)
install(TARGETS ${helpers} DESTINATION libexec/cordon)
install(PROGRAMS ${CMAKE_BINARY_DIR}/libexec/cordon-bootstrap ${CMAKE_BINARY_DIR}/libexec/cordon-registries
        DESTINATION libexec/cordon)

add_custom_command(OUTPUT cordon.1.gz DEPENDS cordon ${here}/manual
  COMMAND ${here}/manual $<TARGET_FILE:cordon> cordon.1
  COMMAND gzip --force --no-name --best cordon.1)
add_custom_target(manual ALL DEPENDS cordon.1.gz)
install(FILES ${CMAKE_BINARY_DIR}/cordon.1.gz DESTINATION share/man/man1)
install(FILES ${here}/completions/cordon.bash DESTINATION share/bash-completion/completions RENAME cordon)
# Debian's zsh looks in the first under /usr, and in the second under /usr/local.
foreach(folder vendor-completions site-functions)
  install(FILES ${here}/completions/cordon.zsh DESTINATION share/zsh/${folder} RENAME _cordon)
endforeach()
install(FILES ${here}/completions/cordon.fish DESTINATION share/fish/vendor_completions.d)

install(FILES README.md LICENSE DESTINATION ${documents})
install(DIRECTORY docs DESTINATION ${documents})
# Nomad runs these, and a minimal system leaves share/doc out.
install(DIRECTORY deploy/ci deploy/git deploy/nomad DESTINATION share/cordon
        REGEX "/[^./]+$" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(FILES deploy/systemd/cordon.service DESTINATION lib/systemd/system)
install(FILES ${here}/copyright DESTINATION ${documents})
file(GLOB licences RELATIVE ${PARSERS} ${PARSERS}/tree-sitter*/LICENSE ${PARSERS}/@tree-sitter-grammars/*/LICENSE)
foreach(licence ${licences})
  string(REGEX REPLACE "^(.*/)?([^/]+)/LICENSE$" "\\2" owner ${licence})
  install(FILES ${PARSERS}/${licence} DESTINATION ${documents}/licences RENAME ${owner})
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Cordon's maintainers <maintainers@cordon.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "disposable microVMs for coding agents")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Runs an agent's commands on a copy of a repository, with only the allowed hosts\n\
and no real credential, and gives back a scanned, signed patch.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "qemu-system-x86, e2fsprogs, git, ca-certificates, curl, openssh-client, gpgv, \
mmdebstrap, debian-archive-keyring, uidmap, fakeroot, fakechroot, kmod")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "runsc, skopeo, gpg")
include(CPack)
