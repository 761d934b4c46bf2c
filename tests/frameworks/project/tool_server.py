import tools
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")
server.tool()(tools.check_stock)
server.tool()(tools.refund)
server.run()
