package workload

import "regexp"

// ServerFlagPattern finds client-go's usual overrides with a value, in a shell command too.
const ServerFlagPattern = `(?:^|\s)(--?(?:kubeconfig|master))(?:=[^\s"']|=["'][^"']|\s+[^\s-])`

var serverFlag = regexp.MustCompile(ServerFlagPattern)

// ServerFlag returns the flag with which a container's command line names an API server, or "" if it has none.
func ServerFlag(commandLine string) string {
	match := serverFlag.FindStringSubmatch(commandLine)
	if match == nil {
		return ""
	}
	return match[1]
}
