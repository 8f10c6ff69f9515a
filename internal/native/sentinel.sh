# Waits for a rank's end. Descriptor 3 comes from the rank, and 4 goes to the launcher.
trap '' HUP INT TERM USR1 USR2 PIPE
exec 7>&2
(
	# After a status other than 0, the launcher may be gone before the rank's output is read.
	{ command exec 6>>"/proc/${launcher_pid:-none}/fd/2"; } 2>&- || exec 6>&7
	[ -z "$roll" ] || command exec 2>&- 5>>"$roll"
	status=
	while read -r word rest; do
		case $word in
		say) text=$rest ;;
		aborts) status=$rest ;;
		rank) rank=$rest ;;
		list) list=$rest ;;
		crashes) [ -z "$list" ] || echo "$rank $rest crashed" 2>&- >>"$list" && list= ;;
		started) started=yes ;;
		dies) announced=yes ;;
		finished) exit ;;
		esac
	done <&3

	# The last field is the wait status, until the launcher has collected it.
	read -r stat 2>&- <"/proc/$rank_pid/stat"
	code=${stat##* } seen=0 how=
	if [ $((${code:=0} % 128)) != 0 ]; then
		seen=$((128 + code % 128)) how=", killed by signal $((code % 128))"
	elif [ "$code" != 0 ]; then
		seen=$((code / 256)) how=", with status $((code / 256))"
	fi
	ending=${status:+aborted}
	[ -z "$stat" ] || [ $((code % 128)) != 0 ] || ending=${ending:-exited}
	# MPICH's launcher makes up a status, and under ULFM the launcher gives none.
	[ -n "$stat$speaks_pmi$roll" ] || ending=${ending:-collected}
	[ -z "$list" ] || echo "$rank ${status:-$seen} ${ending:-vanished}" 2>&- >>"$list"
	[ -n "$started" ] || [ -z "$early_list" ] || echo "0 ${status:-$seen} ${ending:-vanished}" 2>&- >>"$early_list"

	# Under ULFM a death may be repaired, so the live ranks judge while there are any.
	if [ -n "$roll" ]; then
		if [ -n "$status" ]; then
			# The launcher can deadlock when many ranks exit at once.
			exec >&- 4>&- 5>&- 6>&- 7>&-
			tries=200
			while read -r _ name state _ <"/proc/${launcher_pid:-none}/stat" && [ "$name" = "(prterun)" ] && [ "$state" != Z ]; do
				[ $((tries -= 1)) != 0 ] || kill -KILL "$launcher_pid"
				sleep 0.05
			done
			exit
		fi
		if [ -z "$started" ] || { echo >&5 && [ "$(wc -l </dev/fd/5)" -ge "$size" ]; }; then
			echo "$text${started:+, as every rank has}" >&6
			sleep 0.1
			[ -z "$launcher_pid" ] || kill "$launcher_pid"
		elif [ -z "$announced" ]; then
			echo "$text" >&6
		fi
		sleep 0.3 # The launcher waits for this output's end, which gives the others time to speak.
		exit
	fi

	if [ -z "$status" ]; then
		status=$((seen ? seen : 1))
		# Unless Slurm tracks processes by control group, this one outlives a step that it kills.
		[ -z "$slurm_step" ] || [ "$status" != 137 ] || how="$how (by Slurm, if another rank has aborted)"
		echo "$text$how" >&6
		date "+mpiguard: that was at %Y-%m-%dT%H:%M:%S%:z" >&6
	fi
	if [ -n "$speaks_pmi" ]; then
		sleep 0.1 # The launcher drops output that it has not read.
		echo "cmd=abort exitcode=$status" 2>&- >&4
	fi
	# Without -K, srun lets the other ranks wait, and it may speak neither version of that protocol.
	if [ -n "$slurm_step" ]; then
		exec >&- 2>&- 4>&- 6>&- 7>&-
		sleep 0.5
		scancel --signal=KILL "$slurm_step" >/dev/null 2>&1
	fi
) &
