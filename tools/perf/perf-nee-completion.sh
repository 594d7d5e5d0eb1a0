# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completes perf-nee. Once sourced, it completes "perf nee" too, and leaves the
# rest of perf to the completion that perf had.

# _perf_nee_from INDEX: completes a command whose subcommand is word INDEX.
_perf_nee_from()
{
	local current=${COMP_WORDS[COMP_CWORD]} subcommand=${COMP_WORDS[$1]} choices=

	if [ "$COMP_CWORD" -eq "$1" ]; then
		choices=$(perf-nee --list-cmds)
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		:
	elif [[ $current == -* ]]; then
		choices=$(perf-nee "$subcommand" --list-opts 2>/dev/null)
	else
		case ${COMP_WORDS[COMP_CWORD - 1]} in
		-p | --pid) choices=$(cd /proc && echo [0-9]*) ;;
		--call-graph) choices="dwarf fp" ;;
		--backend) choices="lwfp uprobe breakpoint" ;;
		--by) choices="comm pid tid cpu" ;;
		esac
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

_perf_nee()
{
	_perf_nee_from 1
}

_perf_or_nee()
{
	if [ "$COMP_CWORD" -gt 1 ] && [ "${COMP_WORDS[1]}" = nee ]; then
		_perf_nee_from 2
		return
	fi
	_perf "$@"
	[ "$COMP_CWORD" -gt 1 ] || [[ nee != "$2"* || " ${COMPREPLY[*]} " == *" nee "* ]] ||
		COMPREPLY+=(nee)
}

complete -o default -F _perf_nee perf-nee

declare -F _perf >/dev/null || ! declare -F _completion_loader >/dev/null || _completion_loader perf
! declare -F _perf >/dev/null || complete -o bashdefault -o default -o nospace -F _perf_or_nee perf
