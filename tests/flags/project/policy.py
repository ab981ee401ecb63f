POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'"


def strict(get_response):
    def respond(request):
        response = get_response(request)
        response["Content-Security-Policy"] = f"{POLICY}; form-action 'self'; base-uri 'none'"
        return response

    return respond
